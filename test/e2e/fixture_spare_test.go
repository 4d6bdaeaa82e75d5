package e2e

import (
	"context"
	"sync"
	"testing"
	"time"

	"kubeferry.dev/kubeferry/test/testbed"
)

// spareHub has no operator of its own and no controllers, and grants no token more than spareTokenLife.
var (
	spareHub = share(func(ctx context.Context) (*testbed.Hub, error) {
		return testbed.StartHub(ctx, testbed.Options{APIServerFlags: []string{"--service-account-max-token-expiration=" + spareTokenLife.String()}})
	}, (*testbed.Hub).Close)

	spareHubTurn sync.Mutex
)

// spareTokenLife is the lowest limit that an API server takes.
const spareTokenLife = time.Hour

// borrowSpareHub waits for its turn on the spare hub, and keeps it until the test ends.
func borrowSpareHub(t *testing.T) *testbed.Hub {
	t.Helper()
	hub := spareHub.get(t)
	spareHubTurn.Lock()
	t.Cleanup(spareHubTurn.Unlock)
	return hub
}

// runAlone is run for a scene whose operator serves no other, and may be restarted or refused a right.
func runAlone(t *testing.T, name string, test func(*testing.T, *scene)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		hub := borrowSpareHub(t)
		test(t, newSceneOn(t, hub, hub.NewOperator(t, testbed.OperatorOptions{Flags: sceneFlags})))
	})
}
