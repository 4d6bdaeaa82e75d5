package install

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/testbed"
)

// checkUninstall takes the worst case: an operator that sees all of its uninstalling, and whose login outlasts it.
func checkUninstall(t *testing.T, hub *testbed.Hub, operator *testbed.Operator) {
	before, written := versions(t, hub), writes(t, hub)

	kubectl(t, hub.Cluster, "delete", "-k", "config/default", "--timeout="+patience.String())
	// With no kind left, there is no work by which to tell that the operator has caught up.
	require.Never(t, func() bool { return !operator.Process().Running() }, 2*time.Second, tick)
	require.NoError(t, operator.Stop())
	assert.Equal(t, before, versions(t, hub))
	assert.ElementsMatch(t, written, writes(t, hub))
}
