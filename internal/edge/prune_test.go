package edge_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"

	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/model/change"
	_ "kubeferry.dev/kubeferry/test/seeded"
)

func TestDecidePrune(t *testing.T) {
	const (
		byName, byLabel = `{kind: Secret, namespace: a, name: x},`, `{kind: Secret, namespace: "*", matchLabels: {tier: edge}},`
		unrelated       = `{kind: Secret, namespace: b, name: x},`
	)
	source := object(t, `apiVersion: v1, kind: Secret, metadata: {namespace: a, name: x, uid: u, labels: {tier: edge}}`)
	planner := change.Planner{Installation: "edge-shop", Cluster: "shop", Kind: source.GroupVersionKind()}
	// sourceGone returns the state after the source was synced and then deleted, with all watches working.
	sourceGone := func(entries string) (edge.Plan, edge.PruneInput) {
		p := plan(t, down, "downSyncedResources: ["+byName+"]")
		want, err := p.Output(edge.Source{Unstructured: source, Entry: p.Entries[0]}, edge.ServedKind{GroupVersionKind: planner.Kind, Namespaced: true}, nil)
		require.NoError(t, err)
		created, err := planner.Put(want, nil)
		require.NoError(t, err)
		p, in := plan(t, down, "downSyncedResources: ["+entries+"]"), edge.PruneInput{Output: created.Object, ConfigCurrent: true}
		for _, entry := range p.Entries {
			in.Entries = append(in.Entries, edge.EntryState{Entry: entry, Complete: true, SourceKind: planner.Kind, Namespaced: true})
		}
		return p, in
	}
	asIs := func(*edge.PruneInput) {}

	// evidence counts the pieces of evidence for the delete. It is zero if the output is kept.
	for name, c := range map[string]struct {
		entries  string
		edit     func(*edge.PruneInput)
		evidence int
	}{
		"its source is deleted":                {byName, asIs, 1},
		"its entry is removed":                 {``, asIs, 1},
		"two entries cover its source":         {byName + byLabel + unrelated, asIs, 3},
		"an unrelated entry cannot be read":    {unrelated, func(in *edge.PruneInput) { in.Entries[0].Complete = false }, 1},
		"its entry cannot be read":             {byName, func(in *edge.PruneInput) { in.Entries[0].Complete = false }, 0},
		"another entry has a source for it":    {byName + byLabel, func(in *edge.PruneInput) { in.Entries[1].HasSource = true }, 0},
		"the config is not current":            {byName, func(in *edge.PruneInput) { in.ConfigCurrent = false }, 0},
		"its entry sets prune to false":        {`{kind: Secret, namespace: a, name: x, prune: false}`, asIs, 0},
		"it does not have this edge's markers": {byName, func(in *edge.PruneInput) { in.Output.SetLabels(nil) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			p, in := sourceGone(c.entries)
			c.edit(&in)
			decision := p.DecidePrune(planner, in)
			assert.Equal(t, c.evidence > 0, decision.Action == change.Delete)
			assert.Len(t, decision.Evidence, c.evidence)
			assert.Equal(t, !in.ConfigCurrent, decision.WaitsForConfig)
		})
	}

	t.Run("the evidence fails if the source exists after all, or the config has changed", func(t *testing.T) {
		p, in := sourceGone(byName + byLabel)
		evidence := p.DecidePrune(planner, in).Evidence
		assert.Equal(t, "tier=edge", evidence[1].Selector)
		assert.True(t, evidence[1].Holds())
		assert.False(t, evidence[1].Holds(source))
		assert.True(t, evidence[2].Holds(&metav1.ObjectMeta{}))
		assert.False(t, evidence[2].Holds(&metav1.ObjectMeta{Generation: 1}))
	})

	t.Run("it deletes exactly when everything relevant was read and no source was found", rapid.MakeCheck(func(t *rapid.T) {
		entries := rapid.SliceOfN(rapid.SampledFrom([]string{byName, byLabel, unrelated}), 3, 3).Draw(t, "entries")
		p, in := sourceGone(entries[0] + entries[1] + entries[2])
		in.ConfigCurrent = rapid.Bool().Draw(t, "config is current")
		for i := range in.Entries {
			in.Entries[i].Complete, in.Entries[i].HasSource = rapid.Bool().Draw(t, "complete"), rapid.IntRange(0, 5).Draw(t, "has source") == 5
		}
		blocked := slices.ContainsFunc(in.Entries, func(e edge.EntryState) bool { return e.HasSource || !e.Complete && e.Namespace != "b" })
		assert.Equal(t, in.ConfigCurrent && !blocked, p.DecidePrune(planner, in).Destructive)
	}))
}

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
