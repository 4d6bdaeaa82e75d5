package edge_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

func TestPruningUnderAnotherConfig(t *testing.T) {
	source := object(t, `apiVersion: v1, kind: Secret, metadata: {namespace: a, name: x, uid: u}`)
	planner := change.Planner{Installation: "edge-shop", Cluster: "shop", Kind: source.GroupVersionKind(), Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	compile := func(meta metav1.ObjectMeta, name string) edge.Plan {
		config := &v1alpha1.EdgeSyncConfig{ObjectMeta: meta}
		config.Spec.DownSyncedResources = []v1alpha1.SyncedResource{{ResourceName: v1alpha1.ResourceName{Kind: "Secret", Namespace: "a", Name: name}}}
		return edge.Compile(config, down)
	}
	for name, c := range map[string]struct {
		// writtenUnder is the UID on the output. The config's own is "now", and it was created this long after the output was written.
		writtenUnder types.UID
		created      time.Duration
		generation   int64
		entry        string
		seen, kept   bool
	}{
		"the same config, whatever the clocks say": {writtenUnder: "now", created: time.Hour, generation: 1, entry: "x"},
		"a new config":                         {writtenUnder: "old", generation: 1, entry: "x", kept: true},
		"a new config that was edited":         {writtenUnder: "old", generation: 2, entry: "x", kept: true},
		"a new config that never had an entry": {writtenUnder: "old", generation: 1, entry: "z", kept: true},
		"a new config, edited to leave it out": {writtenUnder: "old", generation: 2, entry: "z"},
		"a source that came and went":          {writtenUnder: "old", generation: 1, entry: "x", seen: true},
		"no record, and an older config":       {created: -time.Hour, generation: 1, entry: "x"},
		"no record, and a newer config":        {created: time.Hour, generation: 1, entry: "x", kept: true},
	} {
		t.Run(name, func(t *testing.T) {
			p := compile(metav1.ObjectMeta{UID: c.writtenUnder}, "x")
			created, err := p.DecideWrite(planner, edge.Source{Unstructured: source, Entry: p.Entries[0]}, edge.ServedKind{GroupVersionKind: planner.Kind, Namespaced: true}, nil)
			require.NoError(t, err)

			p = compile(metav1.ObjectMeta{UID: "now", Generation: c.generation, CreationTimestamp: metav1.NewTime(planner.Now.Add(c.created))}, c.entry)
			decision := p.DecidePrune(planner, edge.PruneInput{Output: created.Object, ConfigCurrent: true, SourceSeen: c.seen})
			assert.Equal(t, c.kept, refusal.Is(decision.KeptBecause, v1alpha1.ReasonSourceGone))
			assert.Equal(t, !c.kept, decision.Destructive)
		})
	}
}
