package install

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/testbed"
)

// checkUninstall tests the worst case: the operator keeps running, with a valid credential, while it is uninstalled.
func checkUninstall(t *testing.T, hub *testbed.Hub, operator *testbed.Operator) {
	before, written := outputVersions(t, hub), writes(t, hub)

	kubectl(t, hub.Cluster, "delete", "-k", "config/default", "--timeout="+waitTimeout.String())
	// The CRDs are gone, so the test cannot create a rule to find out when the operator has caught up.
	require.Never(t, func() bool { return !operator.Process().Running() }, 2*time.Second, pollInterval)
	require.NoError(t, operator.Stop())
	assert.Equal(t, before, outputVersions(t, hub))
	assert.ElementsMatch(t, written, writes(t, hub))
}
