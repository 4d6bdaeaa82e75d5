package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/argocd"
)

// parallelism is the default of -parallel. The tests mostly wait, so it can exceed the number of cores.
// With many more on two cores, the real programs run into timeouts of their own.
const parallelism = "8"

// operatorFlags are the flags that a testEnv needs its operator to have.
var operatorFlags = []string{"--trusted-namespaces=trusted-.*", "--probe-interval=1s"}

// These are shared by all tests. Each is started by the first test that asks for it, and none may be stopped or recreated.
var (
	sharedHub = share(func(ctx context.Context) (*testbed.Hub, error) {
		return testbed.StartHub(ctx, testbed.Options{Controllers: true})
	}, (*testbed.Hub).Close)

	sharedOperator = share(func(ctx context.Context) (*testbed.Operator, error) {
		hub, err := sharedHub.start()
		if err != nil {
			return nil, err
		}
		return hub.StartOperator(ctx, testbed.OperatorOptions{Flags: operatorFlags})
	}, func(operator *testbed.Operator) error {
		return errors.Join(operator.Stop(), checkNothingWasForbidden())
	})

	// sharedArgoCDKinds is the shared hub, once it serves Argo CD's kinds. No Argo CD runs there.
	sharedArgoCDKinds = share(func(ctx context.Context) (*testbed.Hub, error) {
		hub, err := sharedHub.start()
		if err != nil {
			return nil, err
		}
		return hub, argocd.InstallCRDs(ctx, hub.Cluster, "Application")
	}, nil)

	sharedWorkload = share(func(ctx context.Context) (*testbed.Cluster, error) {
		return testbed.StartCluster(ctx, testbed.Options{})
	}, (*testbed.Cluster).Close)
)

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	err := flag.Set("test.parallel", parallelism) // The command line is parsed later, so it can override this.
	code := m.Run()
	for _, stop := range slices.Backward(started.stops) {
		err = errors.Join(err, stop())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		code = 1
	}
	os.Exit(code)
}

// started holds the stop function of each shared value, in the order in which they were started.
var started struct {
	sync.Mutex
	stops []func() error
}

// shared is something that is started at most once, and lasts until the last test has ended.
type shared[T any] struct {
	start func() (T, error)
}

func share[T any](start func(context.Context) (T, error), stop func(T) error) shared[T] {
	return shared[T]{sync.OnceValues(func() (T, error) {
		value, err := start(context.Background())
		if err == nil && stop != nil {
			started.Lock()
			defer started.Unlock()
			started.stops = append(started.stops, func() error { return stop(value) })
		}
		return value, err
	})}
}

func (s shared[T]) get(t *testing.T) T {
	t.Helper()
	value, err := s.start()
	require.NoError(t, err)
	return value
}

// checkNothingWasForbidden finds gaps in the shipped RBAC that the operator has worked around.
func checkNothingWasForbidden() error {
	hub, err := sharedHub.start()
	if err != nil {
		return err
	}
	requests, err := hub.Requests()
	if forbidden := requests.Forbidden(); len(forbidden) > 0 {
		return fmt.Errorf("the hub forbade %d of the operator's requests, first %s", len(forbidden), forbidden[0])
	}
	return err
}
