package replication

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

const (
	reasonSourceGone    = "its source is gone"
	reasonSourceChanged = "its rule now names another source, which cannot be read"
	reasonUnwanted      = "nothing asks for it any more"
)

// keepOrRemove decides about this installation's copy when no claim can write over it.
func (q question) keepOrRemove(d *Decision) {
	if source, _ := q.Hub.Object(q.sourceRef()); source != nil && q.Owner.Rule != nil {
		d.Seen.Inputs = true
	}
	if q.revoke(d) {
		return
	}
	if !d.Won {
		d.Change, d.Kept = q.prune()
		return
	}
	switch claim, source := &d.Claims[0], d.Claims[0].Source; {
	case refusal.Is(claim.Err, v1alpha1.ReasonSourceGone):
		cause := change.Cause{Reason: reasonSourceGone, Evidence: slices.Concat(source.Rule.Evidence, source.Evidence)}
		d.Change = q.pruneForMissing(source.Deletion, cause)
		if deadline := d.Change.GraceEnds(); !deadline.IsZero() {
			claim.Err = fmt.Errorf("%w; the copy is deleted at %s", claim.Err, deadline.UTC().Format(time.RFC3339))
		}
	case !cmp.Or(q.mark.DeleteAfter, q.mark.Due).IsZero() && q.mark.Owner == source.Owner && source.Object != nil:
		// The source is back, though it cannot be copied, so its next absence gets a grace period of its own.
		d.Change = q.planner.Keep(q.Existing, source.Deletion)
	}
}

// prune decides about a copy that no rule claims. It returns why the copy's rule keeps it all the same, if it does.
func (q question) prune() (change.Change, error) {
	if alias, ok := q.writtenUnderAlias(); ok && alias.Confirmed && alias.Connected || q.wantedUnderAlias(nil) {
		return change.Change{}, nil
	}
	rule, kept := q.Owner.Rule, q.ownerKeeps()
	switch {
	case kept != nil && rule != nil && rule.Deletion.Retain:
		// This is the one thing that a suspended or invalid rule may still write: that the copy is to be retained.
		return q.planner.Keep(q.Existing, rule.Deletion), kept
	case kept != nil:
		return change.Change{}, kept
	case q.mark.Output == v1alpha1.OutputPlaceholder:
		return q.planner.Release(q.Existing), nil
	}

	deletion := q.deletionPolicy()
	if deletion.Retain {
		return q.planner.Keep(q.Existing, deletion), nil
	}
	cause := change.Cause{Reason: reasonUnwanted, Evidence: q.unwantedEvidence()}
	source, unknown := q.Hub.Object(q.sourceRef())
	sameSource := change.Unchanged(q.sourceRef().OnHub(), source)
	switch _, annotated := AnnotatedObject(q.mark.Owner); {
	case q.SourceThere || q.Destination.isOriginOf(source):
		return q.planner.Release(q.Existing), nil
	case annotated && source == nil:
		// The rule went with the source that it was written on.
		cause.Evidence = append(cause.Evidence, sameSource)
	case q.followsClusterSecret():
		if unknown != nil || q.isOwnersClusterSecret(source) {
			return change.Change{}, unknown
		}
		cause.Evidence = append(cause.Evidence, sameSource)
	case rule == nil && !annotated:
		// Only a rule that was already missing at the start leaves its copies a grace period.
		if q.Seen.Inputs || q.Owner.DeletedWith != nil || !q.setsGracePeriod() {
			deletion.Grace.Duration = 0
		}
	case q.newSourceFails():
		cause.Reason = reasonSourceChanged
	default:
		deletion.Grace.Duration = 0
		return q.planner.Prune(q.Existing, deletion, cause), nil
	}
	return q.pruneForMissing(deletion, cause), nil
}

// pruneForMissing applies a deletion policy to a copy whose rule or source is missing.
func (q question) pruneForMissing(deletion ownership.Deletion, cause change.Cause) change.Change {
	if q.SourceThere {
		return q.planner.Release(q.Existing)
	}
	if c, waits := q.awaitRestore(q.Seen.Inputs, cause); waits && !deletion.Retain {
		return c
	}
	return q.planner.Prune(q.Existing, deletion, cause)
}

// newSourceFails reports whether the copy's rule now names another source, and cannot read it. The name may be misspelt.
func (q question) newSourceFails() bool {
	rule := q.Owner.Rule
	return rule != nil && rule.Source.Name != "" && rule.Source != q.sourceRef() && q.Read(rule, rule.Source).Err != nil
}

// ownerKeeps returns why the copy's rule keeps it without a claim: it is suspended or invalid, or it is not known to be gone.
func (q question) ownerKeeps() error {
	owner := q.mark.Owner
	switch rule := q.Owner.Rule; {
	case rule != nil:
		return cmp.Or(rule.Fault, rule.Incomplete())
	case q.Owner.Err != nil:
		return q.Owner.Err
	case !q.Hub.Watches(owner.Namespace):
		return refusal.New(v1alpha1.ReasonNotWatched, "namespace %s is not watched; add it to --watch-namespaces", owner.Namespace)
	}
	ref, annotated := AnnotatedObject(owner)
	if !annotated {
		return nil
	}
	obj, unknown := q.Hub.Object(ref)
	if obj != nil && q.AllDialects.Read(ref.Kind, obj).RuleOf(owner) != nil {
		return refusal.New(v1alpha1.ReasonPending, "the annotations of %s are in a dialect that is turned off, or have yet to be read", ref)
	}
	return unknown
}

func (q question) deletionPolicy() ownership.Deletion {
	switch {
	case q.Owner.Rule != nil:
		return q.Owner.Rule.Deletion
	case q.Owner.DeletedWith != nil:
		return *q.Owner.DeletedWith
	}
	return q.mark.Deletion
}

// followsClusterSecret reports whether the copy is that of a cluster Secret which its synchronizer no longer loads.
// Such a copy lasts as long as the cluster Secret, which has a grace period of its own.
func (q question) followsClusterSecret() bool {
	rule := q.Owner.Rule
	return q.mark.Owner.Kind == v1alpha1.KindSecretSynchronizer && !q.Owner.HasSource && (rule == nil || len(rule.Targets) > 0)
}

func (q question) isOwnersClusterSecret(obj change.Object) bool {
	if obj == nil {
		return false
	}
	mark, ours := q.Installation.Owns(obj, v1alpha1.OutputCluster)
	return ours && mark.Owner == q.mark.Owner
}

// unwantedEvidence is the evidence that no rule claims the copy. Rules, namespaces and clusters each have their own watch. With
// one ahead of another, a copy may seem unwanted that never was: for example when a selector is widened, and then a namespace is relabelled.
func (q question) unwantedEvidence() (evidence []change.Evidence) {
	if len(q.Sources) > 0 {
		evidence = q.Destination.evidence()
	}
	for _, source := range q.Sources {
		evidence = append(evidence, source.Rule.Evidence...)
	}
	if rule := q.Owner.Rule; rule != nil {
		return append(evidence, rule.Evidence...)
	}
	ref, annotated := AnnotatedObject(q.mark.Owner)
	if !annotated {
		return append(evidence, change.Absent(change.RuleRef(q.mark.Owner)))
	}
	obj, _ := q.Hub.Object(ref)
	return append(evidence, change.Unchanged(ref.OnHub(), obj))
}
