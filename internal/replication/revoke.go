package replication

import (
	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

const reasonRevoked = "it is no longer allowed"

// revoke returns the change for a copy whose permission has been withdrawn. It goes by the copy's
// markers alone, so it also applies to a copy that is retained, or whose rule is suspended or gone.
func (q question) revoke() (change.Change, bool) {
	owner := q.mark.Owner
	if _, aliased := q.writtenUnderAlias(); aliased || owner.Kind == v1alpha1.KindSecretSynchronizer || !q.Hub.Watches(owner.Namespace) {
		return change.Change{}, false
	}
	cause := change.Cause{Reason: reasonRevoked, Evidence: q.Destination.evidence()}
	if refusal.Is(q.Policy.MayWrite(q.Destination.WriteBy(owner.Namespace)), v1alpha1.ReasonNotAllowed) {
		return q.planner.Delete(q.Existing, cause), true
	}

	ref := Ref{Kind: q.Destination.Kind, NamespacedName: q.mark.Source}
	source, unknown := q.Hub.Object(ref)
	permit, evidence, err := q.mayRead(owner, ref, q.mark.Output == v1alpha1.OutputPlaceholder, source, unknown)
	denied := refusal.Is(err, v1alpha1.ReasonNotAllowed)
	if unknown != nil || !denied && permit.Kept.Allow(q.mark.Reads...) || denied && q.grantedInAnyDialect(ref, source) {
		return change.Change{}, false
	}
	cause.Evidence = append(append(cause.Evidence, evidence...), change.Unchanged(ref.OnHub(), source))

	// A grant in annotations goes with its object, which may only be being created again.
	if denied && q.Dialects != nil && source == nil && (q.mark.DeleteAfter.IsZero() || q.mark.DeleteAfter.After(q.Now)) {
		cause.Reason = reasonSourceGone
		return q.planner.Prune(q.Existing, ownership.DeletionFor(v1alpha1.Deletion{}, DefaultGracePeriod), cause), true
	}
	return q.planner.Delete(q.Existing, cause), true
}

// grantedInAnyDialect reports whether a source's annotations still allow the read. Turning their dialect off withdraws nothing.
func (q question) grantedInAnyDialect(ref Ref, source change.Object) bool {
	if source == nil {
		return false
	}
	by := q.mark.Owner.Namespace
	read := access.Read{By: by, ByObject: q.Hub.Namespace(by), Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, NeedsGrant: true}
	_, err := q.Policy.MayRead(read, q.AllDialects.Read(ref.Kind, source).Grants)
	return !refusal.Is(err, v1alpha1.ReasonNotAllowed)
}
