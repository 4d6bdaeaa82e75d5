package replication

import (
	"fmt"
	"slices"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

const reasonRevoked = "it is no longer allowed"

// revoke decides about a copy whose permission has been withdrawn, and returns false for any other. It goes by
// the copy's markers alone, so it also applies to a copy that is retained, or whose rule is suspended or gone.
//
// The operator's flags are no grant: a copy that is refused only because they have changed stays. They cannot
// change while the operator runs, so once it has seen a copy permitted, every refusal is a withdrawal.
func (q question) revoke(d *Decision) bool {
	owner := q.mark.Owner
	if _, aliased := q.writtenUnderAlias(); aliased || owner.Kind == v1alpha1.KindSecretSynchronizer || !q.Hub.Watches(owner.Namespace) {
		return false
	}
	cause := change.Cause{Reason: reasonRevoked, Evidence: q.Destination.evidence()}
	writeErr := q.Policy.MayWrite(q.Destination.WriteBy(owner.Namespace))
	if refusal.Is(writeErr, v1alpha1.ReasonNotAllowed) {
		if !q.Seen.Permission && !q.lostAcceptance() {
			return keepForFlags(d)
		}
		return q.removeRevoked(d, cause, false)
	}

	ref := q.sourceRef()
	source, unknown := q.Hub.Object(ref)
	permit, evidence, err := q.mayRead(owner, ref, q.mark.Output == v1alpha1.OutputPlaceholder, source, unknown)
	switch denied := refusal.Is(err, v1alpha1.ReasonNotAllowed); {
	case !denied && permit.Kept.Allow(q.mark.Reads...):
		d.Seen.Permission = d.Seen.Permission || writeErr == nil && (err == nil || permit.Why != nil)
		return false
	case unknown != nil, denied && q.grantedInAnyDialect(ref, source), denied && source == nil && outlivesSource(*q.mark):
		return false
	case !q.Seen.Permission && !q.readThroughGrant():
		return keepForFlags(d)
	default:
		cause.Evidence = append(append(cause.Evidence, evidence...), change.Unchanged(ref.OnHub(), source))
		// A grant in annotations goes with its object, which may only be being created again.
		return q.removeRevoked(d, cause, denied && q.Dialects != nil && source == nil)
	}
}

// removeRevoked sets the change that removes a copy without permission. withGrace gives it the default grace period first, and counts it towards the limit.
func (q question) removeRevoked(d *Decision, cause change.Cause, withGrace bool) bool {
	if c, waits := q.awaitRestore(q.Seen.Permission, cause); waits {
		d.Change = c
	} else if withGrace {
		deletion := q.deletionPolicy()
		deletion.Retain, deletion.Grace.Duration, cause.Reason = false, DefaultGracePeriod, reasonSourceGone
		d.Change = q.planner.Prune(q.Existing, deletion, cause)
	} else {
		d.Change = q.planner.Delete(q.Existing, cause)
	}
	d.Revokes = d.Change.Destructive
	return true
}

// keepForFlags tells the copy's rule why a copy that it may not write stays. Its deletion policy still applies.
func keepForFlags(d *Decision) bool {
	if d.Won && refusal.Is(d.Claims[0].Err, v1alpha1.ReasonNotAllowed) {
		d.Claims[0].Err = fmt.Errorf("%w; what is already copied stays, since it may be the operator's --trusted-namespaces, --namespace or --argocd-namespace that has changed", d.Claims[0].Err)
	}
	return false
}

// lostAcceptance reports whether the copy was written under an accept-from, and is refused whichever namespaces are trusted.
func (q question) lostAcceptance() bool {
	err := access.Policy{}.MayWrite(q.Destination.WriteBy(q.mark.Owner.Namespace))
	return q.mark.Permit == ownership.PermitGrant && refusal.Is(err, v1alpha1.ReasonNotAllowed)
}

// readThroughGrant reports whether the copy's markers show that it rests on a grant, and not on trust.
func (q question) readThroughGrant() bool {
	switch kind := q.Destination.Kind; {
	case q.Policy.Trusts(q.mark.Owner.Namespace):
		return true // Only a grant can be missing.
	case kind != KindSecret && kind != KindConfigMap, privilegedKey(*q.mark) != "":
		return false
	case q.mark.Permit == "":
		// The first release did not record the permission. A placeholder always needs a grant, and any other copy may rest on trust.
		return q.mark.Output == v1alpha1.OutputPlaceholder
	}
	return q.mark.Permit != ownership.PermitTrust
}

// needsLostTrust returns why a rule whose namespace is no longer trusted leaves its copy alone: a write would take away what only trust allowed.
func (q question) needsLostTrust(source *Source) error {
	if q.mark.Owner != source.Owner || q.Policy.Trusts(source.Owner.Namespace) {
		return nil
	}
	lost := privilegedKey(*q.mark)
	if lost == "" && !q.Seen.Permission && !q.readThroughGrant() && !source.Keys.Allow(q.mark.Reads...) {
		lost = "keys that no grant covers"
	}
	if lost == "" {
		return nil
	}
	return refusal.New(v1alpha1.ReasonNotAllowed, "%s in cluster %s has %s, which only a rule in a trusted namespace may write; add %s to --trusted-namespaces, or delete the copy",
		q.Destination.Ref, q.Destination.Cluster.Name, lost, source.Owner.Namespace)
}

// privilegedKey returns a label or annotation key of a copy that only a trusted rule can have written, or "".
func privilegedKey(mark ownership.Mark) string {
	keys := slices.Concat(mark.Labels, mark.Annotations)
	if i := slices.IndexFunc(keys, access.Privileged); i >= 0 {
		return keys[i]
	}
	return ""
}

// outlivesSource reports whether an output is a placeholder whose grant may have been in its source's annotations.
// Deleting the source withdraws no grant, so the placeholder keeps its data.
func outlivesSource(mark ownership.Mark) bool {
	return mark.Output == v1alpha1.OutputPlaceholder && mark.Permit != ownership.PermitGrant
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
