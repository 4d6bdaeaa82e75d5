package e2e

import (
	"context"
	"sync"
	"testing"
	"time"

	"kubeferry.dev/kubeferry/test/testbed"
)

// exclusiveHub has no operator of its own and no controllers, and grants no token more than maxTokenLifetime.
var (
	exclusiveHub = share(func(ctx context.Context) (*testbed.Hub, error) {
		return testbed.StartHub(ctx, testbed.Options{APIServerFlags: []string{"--service-account-max-token-expiration=" + maxTokenLifetime.String()}})
	}, (*testbed.Hub).Close)

	exclusiveHubLock sync.Mutex
)

// maxTokenLifetime is the lowest value that the API server accepts for that flag.
const maxTokenLifetime = time.Hour

// lockExclusiveHub waits until no other test uses exclusiveHub, and reserves it until the test ends.
func lockExclusiveHub(t *testing.T) *testbed.Hub {
	t.Helper()
	hub := exclusiveHub.get(t)
	exclusiveHubLock.Lock()
	t.Cleanup(exclusiveHubLock.Unlock)
	return hub
}

// runWithOwnOperator is like run, but starts an operator for this test alone. The test may restart it or remove its
// permissions.
func runWithOwnOperator(t *testing.T, name string, test func(*testing.T, *testEnv)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		hub := lockExclusiveHub(t)
		test(t, newEnvOn(t, hub, hub.NewOperator(t, testbed.OperatorOptions{Flags: operatorFlags})))
	})
}
