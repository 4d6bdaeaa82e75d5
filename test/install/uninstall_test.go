package install

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/testbed"
)

func TestUninstallingByKustomizeKeepsOutputsOfEveryKind(t *testing.T) {
	t.Parallel()
	hub := testbed.NewHub(t, testbed.Options{Controllers: true})
	// The worst case: the operator sees all of its uninstalling, and keeps the right to delete.
	operator := hub.NewOperator(t, testbed.OperatorOptions{
		Kubeconfig: hub.TokenKubeconfig(),
		Flags:      []string{briskProbes, "--trusted-namespaces=platform", "--annotations=mittwald,reflector"},
	})
	play(t, hub)
	before, written := versions(t, hub), writes(t, hub)

	kubectl(t, hub.Cluster, "delete", "-k", "config/default", "--timeout="+patience.String())
	// With no kind left, there is no work by which to tell that the operator has caught up.
	require.Never(t, func() bool { return !operator.Process().Running() }, 2*time.Second, tick)
	require.NoError(t, operator.Stop())
	assert.Equal(t, before, versions(t, hub))
	assert.ElementsMatch(t, written, writes(t, hub))
}
