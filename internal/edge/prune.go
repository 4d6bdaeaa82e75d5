package edge

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// PruneInput is what the agent's watches show about one of its outputs.
type PruneInput struct {
	Output change.Object
	// ConfigCurrent means that the watch of the config works, and shows the generation that the plan was compiled from.
	ConfigCurrent bool
	// Unread has each entry, of whatever kind, whose watch does not work or has not listed all objects.
	Unread []UnreadEntry
	// SourceSeen means that the output has had a source since the plan was compiled.
	SourceSeen bool
	// Entries has each entry whose outputs can be of this kind.
	Entries []EntryState
}

// UnreadEntry is an entry whose objects are not known.
type UnreadEntry struct {
	Entry
	// Served means that the server is known to have the entry's kind.
	Served bool
}

// EntryState is what the watch of one entry shows about an output.
type EntryState struct {
	Entry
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
	// Waits means that the output is kept only until the config or an entry can be read.
	Waits bool
	// KeptBecause is the problem to report for an output that is kept although it has no source.
	KeptBecause error
}

// DecidePrune deletes an output only if the config and every entry that may select its source have been read in full, and none has a source for it.
func (p Plan) DecidePrune(planner change.Planner, in PruneInput) PruneDecision {
	output := RefTo(planner.Kind.GroupKind(), in.Output)
	mark, ours := planner.Installation.Owns(in.Output, p.OutputLabel())
	hasSource := func(e EntryState) bool { return e.HasSource }
	maySelectSource := func(e UnreadEntry) bool { return p.maySelectSource(e, output, mark.Source) }
	// A server may show one object as two kinds, as it does with Events. Only the kind that it was written as prunes it.
	writtenAsOtherKind := in.Output.GetAnnotations()[v1alpha1.AnnotationSyncedKind] != output.GroupKind.String()
	retained := p.Retains(output.GroupKind, mark.Source, in.Output.GetLabels(), mark.Retain)
	markedDue := !mark.Due.IsZero()

	switch {
	case !ours, writtenAsOtherKind, slices.ContainsFunc(in.Entries, hasSource):
		return PruneDecision{}
	case retained && markedDue:
		// It was waiting for the deletion limit when its entry was changed to keep it. Take that mark off.
		return PruneDecision{Change: planner.Keep(in.Output, ownership.Deletion{Retain: true})}
	case retained:
		return PruneDecision{}
	case !in.ConfigCurrent, slices.ContainsFunc(in.Unread, maySelectSource):
		return PruneDecision{Waits: true}
	case !in.SourceSeen && !markedDue && p.mayAwaitRestore(in.Output, output, mark):
		return PruneDecision{KeptBecause: refusal.New(v1alpha1.ReasonSourceGone,
			"%s is kept: it was written under an earlier EdgeSyncConfig, so upstream may have been rebuilt; restore its source %s, or delete it on the edge",
			output, strings.TrimPrefix(mark.Source.String(), "/"))}
	}
	// The config is evidence because an entry may have been added to it just before a source was relabelled.
	evidence := append(p.sourceEvidence(in.Entries, output, mark), p.configUnchanged)
	return PruneDecision{Change: planner.Prune(in.Output, ownership.Deletion{Limit: p.limit}, change.Cause{Reason: "no entry selects a source for it", Evidence: evidence})}
}

// maySelectSource reports whether an entry that cannot be read may be meant to select the source of an output. Its kind or
// its namespace may be misspelt, so only an entry for a single object of a known kind and another name is ruled out.
func (p Plan) maySelectSource(e UnreadEntry, output Ref, source types.NamespacedName) bool {
	nameFits := slices.Contains([]string{Wildcard, source.Name, output.Name}, e.Name)
	mayBeRenamed := slices.ContainsFunc(p.conversions, func(c conversion) bool { return kindOf(c.to).GroupKind() == output.GroupKind })
	return !e.Served || nameFits || mayBeRenamed
}

// mayAwaitRestore reports whether a downsynced output is older than the config, and nobody has since said that it is
// unwanted. Its source may then never have been in this upstream, so that its absence is not a deletion.
func (p Plan) mayAwaitRestore(obj change.Object, output Ref, mark ownership.Mark) bool {
	older := mark.Config != p.config.UID
	if mark.Config == "" {
		older = mark.At.Before(&p.config.CreationTimestamp) // Earlier releases did not record the UID.
	}
	selects := func(e Entry) bool { return p.wouldSelect(e, output.GroupKind, mark.Source, obj.GetLabels()) }
	// The output is unwanted if its entry was removed, which cannot have happened in a config that was never edited.
	stillWanted := p.config.Generation == 1 || slices.ContainsFunc(p.Entries, selects)
	return p.IsDown() && older && stillWanted
}

// wouldSelect reports whether an entry would make an output of a kind from a source with these labels.
func (p Plan) wouldSelect(e Entry, kind schema.GroupKind, source types.NamespacedName, set labels.Set) bool {
	return e.Err == nil && e.Covers(source) && e.Labels.Matches(set) && p.Destination(e, source).GroupKind == kind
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
// would select its source, which has the labels set, says so. If no entry would, the result is ifUnselected.
func (p Plan) Retains(kind schema.GroupKind, source types.NamespacedName, set labels.Set, ifUnselected bool) bool {
	prunedByDefault, selected := !slices.Contains(holdsData, kind), false
	for _, e := range p.Entries {
		if !p.wouldSelect(e, kind, source, set) {
			continue
		}
		if !ptr.Deref(e.Prune, prunedByDefault) {
			return true
		}
		selected = true
	}
	return !selected && ifUnselected
}
