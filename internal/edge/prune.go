package edge

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// PruneInput is what the agent's watches show about one of its outputs.
type PruneInput struct {
	Output change.Object
	// ConfigCurrent means that the watch of the config works, and shows the generation that the plan was compiled from.
	ConfigCurrent bool
	// Entries has each entry whose outputs can be of this kind.
	Entries []EntryState
}

// EntryState is what the watch of one entry shows about an output.
type EntryState struct {
	Entry
	// Complete means that the watch works and has listed all objects, so that one which it lacks does not exist.
	Complete bool
	// SourceKind is the entry's kind in the version that is watched. Namespaced is its scope.
	SourceKind schema.GroupVersionKind
	Namespaced bool
	// HasSource means that the watch holds a source for the output.
	HasSource bool
	// LastSource is the object that the output was last written from, or nil if the watch does not hold it.
	LastSource metav1.Object
}

// PruneDecision is a delete with its evidence, or no change.
type PruneDecision struct {
	change.Change
	// WaitsForConfig means that the output is kept only because the config is not current.
	WaitsForConfig bool
}

// DecidePrune deletes an output only if the config and every entry that could target it have been read in full, and none has a source for it.
func (p Plan) DecidePrune(planner change.Planner, in PruneInput) PruneDecision {
	output := RefTo(planner.Kind.GroupKind(), in.Output)
	mark, ours := planner.Installation.Owns(in.Output, p.OutputLabel())
	mayBeWanted := func(e EntryState) bool {
		return e.HasSource || !e.Complete && p.MayTarget(e.Entry, output, mark.Source)
	}
	// A server may show one object as two kinds, as it does with Events. Only the kind that it was written as prunes it.
	writtenAsOtherKind := in.Output.GetAnnotations()[v1alpha1.AnnotationSyncedKind] != output.GroupKind.String()

	switch {
	case !ours, writtenAsOtherKind, slices.ContainsFunc(in.Entries, mayBeWanted),
		p.Retains(output.GroupKind, mark.Source, in.Output.GetLabels(), mark.Retain):
		return PruneDecision{}
	case !in.ConfigCurrent:
		return PruneDecision{WaitsForConfig: true}
	}
	// The config is evidence because an entry may have been added to it just before a source was relabelled.
	evidence := append(p.sourceEvidence(in.Entries, output, mark), p.configUnchanged)
	return PruneDecision{Change: planner.Delete(in.Output, change.Cause{Reason: "no entry selects a source for it", Evidence: evidence})}
}

// sourceEvidence returns what each entry shows of an output's source, if several cover it. A change of labels may have
// moved the source from one entry's watch to another's that is behind. A single watch needs no second read, which could
// also fail: deleting a namespace upstream deletes both the sources in it and the agent's permission to read them.
func (p Plan) sourceEvidence(entries []EntryState, output Ref, mark ownership.Mark) (evidence []change.Evidence) {
	for _, e := range entries {
		scope, err := e.Scope(e.Namespaced)
		inScope := err == nil && (scope == metav1.NamespaceAll || scope == mark.Source.Namespace)
		if inScope && e.Covers(mark.Source) && p.Destination(e.Entry, mark.Source) == output {
			seen := change.Unchanged(p.sourceRef(e.SourceKind, mark.Source), e.LastSource)
			seen.Selector = e.Labels.String()
			evidence = append(evidence, seen)
		}
	}
	if len(evidence) < 2 {
		return nil
	}
	return evidence
}

// holdsData lists the kinds whose deletion also deletes data. They are not pruned by default.
var holdsData = []schema.GroupKind{Namespace, CRD, pvc, pv}

// Retains reports whether an output of a kind is kept when it is no longer wanted. It is kept if any entry that
// would select its source says so. If no entry would, the result is recorded: the policy that is stored on the output.
func (p Plan) Retains(kind schema.GroupKind, source types.NamespacedName, set labels.Set, recorded bool) bool {
	for _, e := range p.Entries {
		if e.Err != nil || !e.Covers(source) || !e.Labels.Matches(set) || p.Destination(e, source).GroupKind != kind {
			continue
		}
		if !ptr.Deref(e.Prune, !slices.Contains(holdsData, kind)) {
			return true
		}
		recorded = false
	}
	return recorded
}

// MayTarget reports whether an entry could have a source for an output. Because conversions
// can be added and removed, that need not be the source that the output was written from.
func (p Plan) MayTarget(e Entry, output Ref, source types.NamespacedName) bool {
	return e.Covers(source) || e.Covers(output.NamespacedName) ||
		slices.ContainsFunc(p.conversions, func(c conversion) bool { return kindOf(c.to).GroupKind() == output.GroupKind })
}
