// Package work runs keyed, level-triggered jobs on a pool of goroutines.
package work

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
)

// Next says when a key is to be looked at again. The zero value waits for it to be added.
type Next struct {
	// Retry comes back after a pause as long as the key has been failing.
	Retry bool
	// At comes back at a deadline.
	At time.Time
}

// And returns a Next that comes back whenever either would first.
func (n Next) And(other Next) Next {
	if n.At.IsZero() || !other.At.IsZero() && other.At.Before(n.At) {
		n.At = other.At
	}
	n.Retry = n.Retry || other.Retry
	return n
}

// Queue holds each key once, and never runs one key twice at a time.
type Queue[K comparable] struct {
	queue workqueue.TypedRateLimitingInterface[K]
	clock clock.WithTicker
}

// NewQueue returns a Queue that takes keys at once. Run must be called, to release it in the end.
func NewQueue[K comparable](deadlines clock.WithTicker) *Queue[K] {
	backoff := NewBackoff[K](50*time.Millisecond, time.Minute)
	return &Queue[K]{
		queue: workqueue.NewTypedRateLimitingQueueWithConfig(backoff, workqueue.TypedRateLimitingQueueConfig[K]{Clock: deadlines}),
		clock: deadlines,
	}
}

// Add queues a key.
func (q *Queue[K]) Add(key K) {
	q.queue.Add(key)
}

// Schedule queues a key as next says.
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

// Run does jobs until ctx ends, and returns once the running ones have.
func (q *Queue[K]) Run(ctx context.Context, workers int, job func(context.Context, K) Next) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for {
				key, closed := q.queue.Get()
				if closed || ctx.Err() != nil {
					return
				}
				q.Schedule(key, job(ctx, key))
				q.queue.Done(key)
			}
		})
	}
	<-ctx.Done()
	q.queue.ShutDown()
	running.Wait()
}
