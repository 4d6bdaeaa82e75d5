package work_test

import (
	"context"
	"path"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"k8s.io/utils/clock"

	"kubeferry.dev/kubeferry/internal/kube/work"
)

func TestNamespacesTakeTurns(t *testing.T) {
	for name, test := range map[string]struct {
		newQueue func() *work.Queue[string]
		want     []string
	}{
		"in a fair queue": {
			func() *work.Queue[string] { return work.NewFairQueue(clock.RealClock{}, path.Dir) },
			[]string{"busy/1", "other/1", "busy/2", "late/1", "other/2", "busy/3", "busy/4"},
		},
		"but not in a plain one": {
			func() *work.Queue[string] { return work.NewQueue[string](clock.RealClock{}) },
			[]string{"busy/1", "busy/2", "busy/3", "busy/4", "other/1", "other/2", "late/1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				queue := test.newQueue()
				for _, key := range []string{"busy/1", "busy/2", "busy/3", "busy/4", "other/1", "other/2", "busy/2"} {
					queue.Add(key)
				}
				var order []string
				go queue.Run(t.Context(), 1, func(_ context.Context, key string) work.Next {
					if order = append(order, key); key == "busy/1" {
						queue.Add("late/1")
					}
					return work.Next{}
				})
				synctest.Wait()
				assert.Equal(t, test.want, order)
			})
		})
	}
}
