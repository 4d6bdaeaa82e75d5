package testbed

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/testbed/process"
)

// How much of each log a failed test shows.
const (
	operatorLogLines     = 200
	controlPlaneLogLines = 10
)

// NewCluster starts a cluster that lasts as long as the test.
func NewCluster(t testing.TB, options Options) *Cluster {
	t.Helper()
	cluster, err := StartCluster(t.Context(), options)
	require.NoError(t, err)
	cluster.closeAfter(t)
	return cluster
}

// NewHub starts a hub that lasts as long as the test.
func NewHub(t testing.TB, options Options) *Hub {
	t.Helper()
	hub, err := StartHub(t.Context(), options)
	require.NoError(t, err)
	hub.closeAfter(t)
	return hub
}

// NewOperator starts an operator that runs until the test ends. If it is still running then, it must exit cleanly on
// SIGTERM, which releases its lease.
func (h *Hub) NewOperator(t testing.TB, options OperatorOptions) *Operator {
	t.Helper()
	operator, err := h.StartOperator(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() {
		if operator.Process().Running() {
			assert.NoError(t, operator.Stop())
		}
		if t.Failed() {
			t.Logf("last lines of the operator's log:\n%s", process.Tail(operator.Logs(), operatorLogLines))
		}
	})
	return operator
}

func (c *Cluster) closeAfter(t testing.TB) {
	t.Helper()
	t.Cleanup(func() {
		for _, p := range []*process.Process{c.etcd, c.apiServer, c.controllerManager} {
			if t.Failed() && p != nil && !p.Running() {
				t.Logf("%s of cluster %s is not running; last lines of its log:\n%s",
					p.Name(), c.options.Name, process.Tail(p.Logs(), controlPlaneLogLines))
			}
		}
		assert.NoError(t, c.Close())
	})
}
