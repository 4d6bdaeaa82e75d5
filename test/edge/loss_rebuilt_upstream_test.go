package edge

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestRebuiltUpstreamDeletesNothing(t *testing.T) {
	t.Parallel()
	env := newSyncedEnv(t, "rebuilt", allConfigMaps)
	restored, forgotten := env.configMap("restored"), env.configMap("forgotten")
	env.hub.create(restored, ``)
	env.hub.create(forgotten, ``)
	before := env.edge.await(forgotten, restored)

	// The namespace stays, as it would after edge-sync, which creates it for the edge's Role.
	env.agent().Kill()
	env.hub.delete(env.config(), restored, forgotten)
	env.setSpec(allConfigMaps)
	env.startAgent()
	env.awaitProblem("restored", v1alpha1.ReasonSourceGone, "rebuilt")
	env.awaitReason(v1alpha1.ReasonSourceGone)

	env.hub.create(restored, `data: {back: "yes"}`)
	assert.Equal(t, before.GetUID(), env.edge.awaitField(restored, "data.back", "yes").GetUID())
	env.hub.delete(restored)
	env.edge.awaitGone(restored)

	env.edge.delete(forgotten)
	env.awaitReady()
}
