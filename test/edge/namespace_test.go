package edge

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestANamespaceThatIsNamedAndThenCreatedAppears(t *testing.T) {
	t.Parallel()
	s := openSite(t, "later", `downSyncedResources: [{version: v1, kind: Namespace, name: $site}]`)
	assert.True(t, s.edge.lacks(namespace(s.name)))

	s.hub.create(namespace("later-unlisted"), ``)
	s.hub.create(namespace(s.name), `metadata: {labels: {tier: edge}}`)
	s.edge.awaitField(namespace(s.name), "metadata.labels.tier", "edge")
	s.awaitCounts(1, 0)
	assert.True(t, s.edge.lacks(namespace("later-unlisted")))
	s.assertNothingForbidden()
}
