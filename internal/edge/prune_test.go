package edge_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kubeferry.dev/kubeferry/internal/edge"
)

func TestRetains(t *testing.T) {
	retains := func(kind schema.GroupKind, entries string, recorded bool) bool {
		return plan(t, down, "downSyncedResources: ["+entries+"]").Retains(kind, key("", "x"), labels.Set{"tier": "edge"}, recorded)
	}

	t.Run("kinds that hold data are retained unless prune says otherwise", func(t *testing.T) {
		for kind, retained := range map[schema.GroupKind]bool{
			edge.Namespace: true, edge.CRD: true, {Kind: "PersistentVolume"}: true, {Kind: "PersistentVolumeClaim"}: true, {Kind: "Secret"}: false, edge.Job: false,
		} {
			entry := "{group: '" + kind.Group + "', kind: " + kind.Kind + ", name: x"
			assert.Equal(t, retained, retains(kind, entry+"}", !retained), kind)
			assert.False(t, retains(kind, entry+", prune: true}", true), kind)
			assert.True(t, retains(kind, entry+", prune: false}", false), kind)
		}
	})
	t.Run("of two entries the one that retains wins, in either order", func(t *testing.T) {
		const keep, prune = `{kind: Namespace, name: x}`, `{kind: Namespace, matchLabels: {tier: edge}, prune: true}`
		assert.True(t, retains(edge.Namespace, keep+", "+prune, false))
		assert.True(t, retains(edge.Namespace, prune+", "+keep, false))
	})
	t.Run("entries for other objects leave it to the recorded policy", func(t *testing.T) {
		const others = `{kind: Namespace, name: z, prune: true}, {kind: Namespace, matchLabels: {tier: test}, prune: true}, {kind: Node, name: x}`
		assert.True(t, retains(edge.Namespace, others, true))
		assert.False(t, retains(edge.Namespace, others, false))
	})
}

func TestMayTarget(t *testing.T) {
	const renamed = `conversions: [{upstream: {kind: Secret, name: there}, downstream: {kind: Secret, name: here}}]`
	output := edge.Ref{GroupKind: schema.GroupKind{Kind: "Secret"}, NamespacedName: key("a", "here")}
	for name, c := range map[string]struct {
		spec, source string
		want         bool
	}{
		"the entry of its source":            {both(`kind: Secret, namespace: a, name: here`), "here", true},
		"an entry of another name":           {both(`kind: Secret, namespace: a, name: there`), "here", false},
		"an entry that now converts to it":   {both(`kind: Secret, namespace: a, name: there`) + renamed, "here", true},
		"an entry whose conversion has gone": {both(`kind: Secret, namespace: a, name: here`), "there", true},
	} {
		p := plan(t, down, c.spec)
		assert.Equal(t, c.want, p.MayTarget(p.Entries[0], output, key("a", c.source)), name)
	}
}
