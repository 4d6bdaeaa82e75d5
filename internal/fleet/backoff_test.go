package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheWaitBetweenProbesGrowsWithTheOutage(t *testing.T) {
	var b backoff
	assert.Equal(t, []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 4 * time.Second}, []time.Duration{b.next(), b.next(), b.next(), b.next()})

	probes := 4
	for outage := b.total; outage < 10*time.Minute; outage, probes = b.total, probes+1 {
		assert.Equal(t, max(4*time.Second, outage/10), b.next())
	}
	assert.Less(t, probes, 45)
	assert.Equal(t, time.Minute, b.next())
}
