// Package work is a typed work queue with workers that start on demand, built on client-go's workqueue.
package work

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
)

// Next says when to process a key again, like controller-runtime's Result. The zero value does not requeue it.
type Next struct {
	// Retry requeues the key with backoff.
	Retry bool
	// At requeues the key at this time.
	At time.Time
}

// And merges two results, so that the key is requeued at the earlier of their times.
func (n Next) And(other Next) Next {
	if n.At.IsZero() || !other.At.IsZero() && other.At.Before(n.At) {
		n.At = other.At
	}
	n.Retry = n.Retry || other.Retry
	return n
}

// Queue deduplicates keys, and never processes the same key in two workers at once.
type Queue[K comparable] struct {
	queue workqueue.TypedRateLimitingInterface[K]
	clock clock.WithTicker
}

// NewQueue returns a Queue that is first in, first out. Keys can be added before Run is called. Run must be called,
// because it shuts the queue down.
func NewQueue[K comparable](deadlines clock.WithTicker) *Queue[K] {
	return newQueue(deadlines, workqueue.DefaultQueue[K]())
}

// NewFairQueue is NewQueue for keys that belong to namespaces. The namespaces take turns, so
// the first key of one waits for one key of each other, however many those have queued.
func NewFairQueue[K comparable](deadlines clock.WithTicker, namespaceOf func(K) string) *Queue[K] {
	return newQueue[K](deadlines, &turns[K]{namespaceOf: namespaceOf, waiting: map[string][]K{}})
}

func newQueue[K comparable](deadlines clock.WithTicker, order workqueue.Queue[K]) *Queue[K] {
	ready := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[K]{Clock: deadlines, Queue: order})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[K]{Clock: deadlines, Queue: ready})
	backoff := NewBackoff[K](50*time.Millisecond, time.Minute)
	return &Queue[K]{
		queue: workqueue.NewTypedRateLimitingQueueWithConfig(backoff, workqueue.TypedRateLimitingQueueConfig[K]{DelayingQueue: delaying}),
		clock: deadlines,
	}
}

// Add queues a key.
func (q *Queue[K]) Add(key K) {
	q.queue.Add(key)
}

// Schedule requeues a key according to next.
func (q *Queue[K]) Schedule(key K, next Next) {
	if next.Retry {
		q.queue.AddRateLimited(key)
	} else {
		q.queue.Forget(key)
	}
	if !next.At.IsZero() {
		q.queue.AddAfter(key, next.At.Sub(q.clock.Now()))
	}
}

// Run calls job for each queued key until ctx is cancelled, and then waits for the running jobs to return.
// Each job has a goroutine of its own, so an idle queue holds no workers. At most limit jobs run at a time.
func (q *Queue[K]) Run(ctx context.Context, limit int, job func(context.Context, K) Next) {
	context.AfterFunc(ctx, q.queue.ShutDown)
	var running sync.WaitGroup
	defer running.Wait()
	slots := make(chan struct{}, limit)
	for {
		// Wait for a free slot first, so that a key stays in the queue, and is deduplicated, until its job can start.
		slots <- struct{}{}
		key, closed := q.queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		running.Go(func() {
			q.Schedule(key, job(ctx, key))
			q.queue.Done(key)
			<-slots
		})
	}
}
