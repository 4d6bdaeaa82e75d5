package work

import (
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// NewBackoff returns a rate limiter that delays a key by minDelay plus the time since it started failing, up to
// maxDelay. With scheduled retries alone, the delay doubles each time. Unlike a limiter that counts failures, it does
// not reach a long delay when many events arrive during a short outage.
func NewBackoff[K comparable](minDelay, maxDelay time.Duration) workqueue.TypedRateLimiter[K] {
	return &backoff[K]{minDelay: minDelay, maxDelay: maxDelay, failing: map[K]failures{}}
}

type backoff[K comparable] struct {
	minDelay, maxDelay time.Duration

	mu      sync.Mutex
	failing map[K]failures
}

type failures struct {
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
	return min(b.minDelay+time.Since(s.since), b.maxDelay)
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
