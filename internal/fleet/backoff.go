package fleet

import "time"

const (
	// shortBackoff and maxBackoff are the longest waits between probes early in an outage, and late in one.
	shortBackoff = 4 * time.Second
	maxBackoff   = time.Minute
)

// backoff times the probes of a cluster that fails. The zero value is ready for the first failure.
type backoff struct {
	last, total time.Duration
}

// next returns how long to wait after another failure. The wait doubles from a second, but beyond shortBackoff it is
// only a tenth of the outage so far. A new cluster, which takes minutes to start, is then noticed soon after it answers.
func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, time.Second), max(shortBackoff, b.total/10), maxBackoff)
	b.total += b.last
	return b.last
}
