package explain

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// An edge is a cluster whose own agent syncs objects down from the hub, and up to it. The hub cannot read an edge. So the simulation
// assumes that the edge has every object that its config syncs down now, and the original of every object that it has synced up.

// assumeEdges adds the objects that each edge has, if its agent is up to date.
func (p *present) assumeEdges() {
	m := p.simulate(nil)
	for _, config := range all[*v1alpha1.EdgeSyncConfig](p.objects) {
		m.syncDown(edge.Compile(config, v1alpha1.SyncDown))
	}
	for id := range m.outcomes {
		p.objects.set(id, m.objects[id])
	}
}

// syncEdges makes the writes that the agents would.
func (m *simulation) syncEdges() {
	for _, config := range all[*v1alpha1.EdgeSyncConfig](m.objects) {
		if config.Spec.Suspend {
			continue
		}
		m.syncDown(edge.Compile(config, v1alpha1.SyncDown))
		if old, ok := m.edits[hubID(edgeConfigKind, config)].before.(*v1alpha1.EdgeSyncConfig); ok {
			m.pruneUpsynced(edge.Compile(old, v1alpha1.SyncUp), edge.Compile(config, v1alpha1.SyncUp))
		}
	}
}

var edgeConfigKind = schema.GroupKind{Group: v1alpha1.Group, Kind: v1alpha1.KindEdgeSyncConfig}

func (m *simulation) syncDown(plan edge.Plan) {
	ids, wanted := m.objects.sortedIDs(), sets.New[objectID]()
	for _, id := range ids {
		if entry, selected := plan.EntryFor(id.GroupKind, m.objects[id]); selected && id.inHub() {
			to := objectID{cluster: plan.Edge, onEdge: true, Ref: plan.Destination(entry, id.NamespacedName)}
			if !wanted.Has(to) {
				wanted.Insert(to)
				m.writeToEdge(plan, entry, id, to)
			}
		}
	}
	for _, id := range ids {
		if id.onEdge && id.cluster == plan.Edge && !wanted.Has(id) {
			m.pruneSynced(plan, id)
		}
	}
}

func (m *simulation) writeToEdge(plan edge.Plan, entry edge.Entry, from, to objectID) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(m.objects[from].DeepCopyObject())
	if err != nil {
		return
	}
	source := edge.Source{Unstructured: &unstructured.Unstructured{Object: content}, Entry: entry}
	source.SetGroupVersionKind(from.WithVersion(cmp.Or(entry.Kind.Version, m.served[from.GroupKind].Version)))
	kind := edge.ServedKind{GroupVersionKind: to.WithVersion(source.GroupVersionKind().Version), Namespaced: to.Namespace != ""}
	for _, converted := range plan.DestinationKinds(entry) {
		if converted.GroupKind() == to.GroupKind {
			kind.Version = cmp.Or(converted.Version, kind.Version)
		}
	}
	c, _ := plan.DecideWrite(m.edgePlanner(plan, to), source, kind, m.objects[to]) // An error comes with no change.
	m.write(to, c)
}

// pruneUpsynced decides about the objects in the hub whose sources the old plan selected, and the new one does not.
func (m *simulation) pruneUpsynced(old, plan edge.Plan) {
	for id, obj := range m.objects {
		mark, ours := ownership.Installation(edge.Installation(plan.Edge)).Owns(obj, v1alpha1.OutputUpSynced)
		if !ours || !id.inHub() {
			continue
		}
		source := &metav1.ObjectMeta{Namespace: mark.Source.Namespace, Name: mark.Source.Name, Labels: obj.GetLabels()}
		writes := func(p edge.Plan) bool {
			return slices.ContainsFunc(p.Entries, func(e edge.Entry) bool {
				entry, selected := p.EntryFor(e.Kind.GroupKind(), source)
				return selected && p.Destination(entry, mark.Source) == id.Ref
			})
		}
		if writes(old) && !writes(plan) {
			m.pruneSynced(plan, id)
		}
	}
}

// pruneSynced decides about an output that has no source.
func (m *simulation) pruneSynced(plan edge.Plan, id objectID) {
	in := edge.PruneInput{Output: m.objects[id], ConfigCurrent: true, SourceSeen: true}
	for _, entry := range plan.Entries {
		kind, served := m.served[entry.Kind.GroupKind()]
		// Only the edge knows which kinds it serves.
		knownUnserved := plan.IsDown() && !served && m.hub.listed[entry.Kind.Kind].all
		if _, err := entry.Scope(kind.Namespaced); err != nil || knownUnserved {
			in.Unread = append(in.Unread, edge.UnreadEntry{Entry: entry})
		}
	}
	m.write(id, plan.DecidePrune(m.edgePlanner(plan, id), in).Change)
}

func (m *simulation) edgePlanner(plan edge.Plan, id objectID) change.Planner {
	return change.Planner{
		Installation: ownership.Installation(edge.Installation(plan.Edge)), Cluster: id.cluster, Kind: id.WithVersion(""),
		Now: m.now, Limits: m.limits(ownership.Limit{}),
	}
}

// noteEdges names the edges that the edits may change.
func (p *present) noteEdges(without, with *simulation) {
	for _, config := range all[*v1alpha1.EdgeSyncConfig](with.objects) {
		old, _ := without.objects[hubID(edgeConfigKind, config)].(*v1alpha1.EdgeSyncConfig)
		affected := old == nil || old.Generation != config.Generation
		for id := range with.outcomes {
			affected = affected || id.onEdge && id.cluster == config.Name && !equality.Semantic.DeepEqual(without.objects[id], with.objects[id])
		}
		if affected && !config.Spec.Suspend {
			p.hub.notePartial("edge %s is not read: it is taken to hold what its config selects now, and what it would newly upsync is missing", config.Name)
		}
	}
}
