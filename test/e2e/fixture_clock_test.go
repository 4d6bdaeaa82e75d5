package e2e

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"kubeferry.dev/kubeferry/internal/kube/settings"
	"kubeferry.dev/kubeferry/internal/operator"
	"kubeferry.dev/kubeferry/test/testbed"
)

// offsetClock is a clock that a test can advance. It also follows real time, because the operator's retries use it too.
type offsetClock struct {
	clock.WithTicker
	offset atomic.Int64
}

func newOffsetClock(t *testing.T) *offsetClock {
	fake := clocktesting.NewFakeClock(time.Now())
	c := &offsetClock{WithTicker: fake}
	go wait.Until(func() { fake.SetTime(time.Now().Add(time.Duration(c.offset.Load()))) }, 10*time.Millisecond, t.Context().Done())
	return c
}

func (c *offsetClock) advance(by time.Duration) { c.offset.Add(int64(by)) }

// newEnvWithClock returns a testEnv on exclusiveHub. Its operator runs inside the test process, under the shipped RBAC, so
// it has no logs or metrics and cannot be restarted.
func newEnvWithClock(t *testing.T, c clock.WithTicker) *testEnv {
	t.Helper()
	hub := lockExclusiveHub(t)
	login, err := hub.AccountKubeconfig(t.Context(), testbed.OperatorNamespace, testbed.OperatorAccount)
	require.NoError(t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(login)
	require.NoError(t, err)

	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	var running sync.WaitGroup
	running.Go(func() {
		assert.NoError(t, operator.Run(ctx, config, operator.Options{
			Namespace: testbed.OperatorNamespace, ArgoCDNamespace: settings.DefaultArgoCDNamespace, TrustedNamespaces: "trusted-.*",
			ProbeInterval: time.Second, MetricsAddress: "0", HealthAddress: "0", Clock: c,
		}, logr.Discard()))
	})
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	return newEnvOn(t, hub, &testbed.Operator{})
}
