package edge

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestUnreadableEntryStopsPruning(t *testing.T) {
	t.Parallel()
	env := newSyncedEnv(t, "misspelt", allConfigMaps)
	kept, dropped := env.configMap("kept"), env.configMap("dropped")
	env.hub.create(kept, ``)
	env.hub.create(dropped, ``)
	before := env.edge.await(dropped, kept)

	// The second entry has the agent look at its ConfigMaps at once, and not only after its search for kinds without an entry.
	env.setSpec(`downSyncedResources: [{version: v1, kind: Configmap, namespace: $name, name: "*"}, {kind: ConfigMap, namespace: $name, name: other}]`)
	env.awaitProblem("*", v1alpha1.ReasonPending, "nothing is pruned")
	env.hub.delete(dropped)
	env.awaitHeartbeats(3)
	env.edge.get(dropped)

	env.setSpec(allConfigMaps)
	env.edge.awaitGone(dropped)
	assert.Equal(t, before, env.edge.get(kept))
}
