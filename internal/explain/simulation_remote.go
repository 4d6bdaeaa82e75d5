package explain

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/selector"
	"kubeferry.dev/kubeferry/internal/replication"
)

// Only the hub is read. Another cluster is taken to hold the copies that the rules' statuses list, and nothing else.

var errNotRead = refusal.New(ReasonUnknown, "the namespaces of other clusters are not read")

// remoteSelector is a selector of namespaces, as text, in a cluster other than the hub.
type remoteSelector struct{ cluster, selector string }

// assumeOtherClusters adds the copies that the statuses list in other clusters, as their rules would write them.
func (p *present) assumeOtherClusters() {
	m := p.simulate(nil)
	for _, rule := range m.view.sortedRules() {
		for _, entry := range rule.reported {
			member, known := m.members[entry.Cluster]
			if !known || entry.Cluster == v1alpha1.InCluster || entry.Phase != v1alpha1.ReasonReplicated {
				continue
			}
			cluster, ref := replication.ClusterOf(member.Cluster, member.Record, member.Secret), refTo(entry.Kind, entry.Namespace, entry.Name)
			p.recordSelector(rule, cluster, ref.Namespace)
			m.copyTo(cluster, ref)
			p.objects.set(copyID(cluster.Name, ref), m.objects[copyID(cluster.Name, ref)])
		}
	}
}

// recordSelector is called for a namespace of another cluster in which a rule has a copy. The namespace's labels cannot be
// read. But unless a target selects it by name, a label selector must have matched it, so it is recorded under the first one.
func (p *present) recordSelector(rule *rule, cluster replication.Cluster, namespace string) {
	var byLabels []remoteSelector
	for _, target := range rule.Targets {
		switch namespaces := target.NamespacesIn(cluster, rule.Source); {
		case !target.Reaches(cluster):
		case namespaces.UsesLabels():
			byLabels = append(byLabels, remoteSelector{cluster.Name, fmt.Sprint(namespaces)})
		case namespaces.Matches(namespace, nil):
			return
		}
	}
	if len(byLabels) > 0 {
		p.selected[byLabels[0]] = append(p.selected[byLabels[0]], namespace)
	}
}

// remoteInput is copyInput for another cluster. The labels of its namespaces cannot be read, so
// each label selector is replaced by the names that recordSelector has recorded for it, if any.
func (m *simulation) remoteInput(cluster replication.Cluster, ref replication.Ref, existing change.Object) replication.Input {
	in := m.view.copyInput(replication.Destination{Cluster: cluster, Ref: ref, NamespaceErr: errNotRead}, existing)
	for _, source := range in.Sources {
		rule := *source.Rule
		rule.Targets, source.Rule = slices.Clone(rule.Targets), &rule
		for i, target := range rule.Targets {
			if names, known := m.selected[remoteSelector{cluster.Name, fmt.Sprint(target.Namespaces)}]; known {
				rule.Targets[i].Namespaces = selector.Named(names...)
			}
		}
	}
	return in
}

// remoteState is all that a rule's copies in other clusters depend on in the hub.
type remoteState struct {
	Generation int64
	// AcceptFrom has the annotation of each cluster that the rule selects.
	AcceptFrom map[string]string
	Sources    []change.Object
}

// remoteStates returns the state of each rule that may have copies in other clusters.
// requested are the user's edits, whether or not this simulation has made them.
func (m *simulation) remoteStates(requested edits) map[ownership.Owner]remoteState {
	states, others := map[ownership.Owner]remoteState{}, otherClusters(m.members)
	for owner, rule := range m.view.rules {
		state := remoteState{Generation: rule.Generation, AcceptFrom: map[string]string{}}
		// A rule that is invalid before it is edited has no targets, and may have left copies in any cluster.
		invalidBeforeEdit := m.edits == nil && refusal.Is(rule.Fault, v1alpha1.ReasonInvalidSpec) && requested.hasRule(owner)
		for _, cluster := range others {
			if rule.Reaches(cluster) || invalidBeforeEdit {
				state.AcceptFrom[cluster.Name] = cluster.Annotations[v1alpha1.AnnotationAcceptFrom]
			}
		}
		if len(state.AcceptFrom) == 0 {
			continue
		}
		state.Sources = append(state.Sources, m.view.objects[rule.Source])
		for _, output := range m.view.outputs {
			if output.Mark.Owner == owner {
				state.Sources = append(state.Sources, output.Secret)
			}
		}
		states[owner] = state
	}
	return states
}

// noteOtherClusters names the rules whose copies in other clusters the edits may change.
func (p *present) noteOtherClusters(without, with *simulation) {
	before, after := without.remoteStates(with.edits), with.remoteStates(with.edits)
	for _, owner := range slices.SortedFunc(slices.Values(sets.KeySet(before).Union(sets.KeySet(after)).UnsortedList()), ownership.Owner.Compare) {
		if !equality.Semantic.DeepEqual(before[owner], after[owner]) {
			p.hub.notePartial("other clusters are not read, so the copies of %s there are foretold from its status, if it has one, and some may be missing", owner)
		}
	}
	for _, cluster := range otherClusters(with.members) {
		old, known := without.members[cluster.Name]
		if known && old.Annotations[v1alpha1.AnnotationAcceptFrom] != cluster.Annotations[v1alpha1.AnnotationAcceptFrom] {
			p.hub.notePartial("cluster %s is not read, so copies that it no longer accepts may be missing", cluster.Name)
		}
	}
}
