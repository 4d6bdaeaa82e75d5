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

	env.setSpec(`downSyncedResources: [{version: v1, kind: Configmap, namespace: $name, name: "*"}]`)
	assert.Contains(t, env.awaitProblem("*", v1alpha1.ReasonPending).Message, "nothing is pruned")
	env.hub.delete(dropped)
	env.awaitHeartbeats(5)
	env.edge.get(dropped)

	env.setSpec(allConfigMaps)
	env.edge.awaitGone(dropped)
	assert.Equal(t, before, env.edge.get(kept))
}
