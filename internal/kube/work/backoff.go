package work

import (
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// NewBackoff returns a rate limiter that makes a key wait for as long as it has been failing, within bounds.
// Left alone, the pauses double. Unlike with a count of failures, a burst of tries in a short outage makes none longer.
func NewBackoff[K comparable](least, most time.Duration) workqueue.TypedRateLimiter[K] {
	return &backoff[K]{least: least, most: most, failing: map[K]streak{}}
}

type backoff[K comparable] struct {
	least, most time.Duration

	mu      sync.Mutex
	failing map[K]streak
}

type streak struct {
	since time.Time
	tries int
}

func (b *backoff[K]) When(key K) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.failing[key]
	if s.tries++; s.tries == 1 {
		s.since = time.Now()
	}
	b.failing[key] = s
	return min(b.least+time.Since(s.since), b.most)
}

func (b *backoff[K]) Forget(key K) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.failing, key)
}

func (b *backoff[K]) NumRequeues(key K) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failing[key].tries
}
