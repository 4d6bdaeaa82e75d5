package status_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/internal/kube/status"
)

func TestPacer(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(ms int) time.Time { return start.Add(time.Duration(ms) * time.Millisecond) }

	t.Run("the first write is immediate, and the next waits for the interval", func(t *testing.T) {
		var p status.Pacer
		assert.Zero(t, p.Delay(at(0), time.Second, false))
		p.RecordWrite(at(0))
		assert.Equal(t, 600*time.Millisecond, p.Delay(at(400), time.Second, false))
		assert.Zero(t, p.Delay(at(1000), time.Second, false))
		assert.Equal(t, 29*time.Second, p.Delay(at(1000), 30*time.Second, false))
	})
	t.Run("work in progress delays a write for three seconds at most", func(t *testing.T) {
		var p status.Pacer
		assert.Equal(t, 3*time.Second, p.Delay(at(0), time.Second, true))
		assert.Equal(t, time.Second, p.Delay(at(2000), time.Second, true))
		assert.Zero(t, p.Delay(at(3000), time.Second, true))
	})
	t.Run("the delay ends with the work, and starts again with new work", func(t *testing.T) {
		var p status.Pacer
		assert.Positive(t, p.Delay(at(0), time.Second, true))
		assert.Zero(t, p.Delay(at(100), time.Second, false))
		assert.Equal(t, 3*time.Second, p.Delay(at(200), time.Second, true))
	})
}
