package edge

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNamespaceCreatedLaterIsSynced(t *testing.T) {
	t.Parallel()
	env := newSyncedEnv(t, "later", `downSyncedResources: [{version: v1, kind: Namespace, name: $name}]`)
	assert.True(t, env.edge.isAbsent(namespace(env.name)))

	env.hub.create(namespace("later-unlisted"), ``)
	env.hub.create(namespace(env.name), `metadata: {labels: {tier: edge}}`)
	env.edge.awaitField(namespace(env.name), "metadata.labels.tier", "edge")
	env.awaitCounts(1, 0)
	assert.True(t, env.edge.isAbsent(namespace("later-unlisted")))
	env.assertNothingForbidden()
}
