package work_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/internal/kube/work"
)

func TestDelayDoublesUpToTheLimitAndResetsOnSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backoff := work.NewBackoff[string](time.Second, 10*time.Second)
		for _, seconds := range []int{1, 2, 4, 8, 10, 10} {
			delay := backoff.When("key")
			assert.Equal(t, time.Duration(seconds)*time.Second, delay)
			time.Sleep(delay)
		}
		assert.Equal(t, time.Second, backoff.When("another"))
		backoff.Forget("key")
		assert.Equal(t, time.Second, backoff.When("key"))
	})
}

func TestABurstOfFailuresDoesNotIncreaseTheDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backoff := work.NewBackoff[string](time.Second, time.Hour)
		for range 100 {
			backoff.When("key")
			time.Sleep(10 * time.Millisecond)
		}
		assert.Equal(t, 2*time.Second, backoff.When("key"))
		assert.Equal(t, 101, backoff.NumRequeues("key"))
	})
}
