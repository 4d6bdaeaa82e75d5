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

// revoke removes a copy whose permission has been withdrawn, and reports whether it has set d.Change. A rule needs permission
// to write to the destination, and to read the source. Both are checked from the copy's markers (e.mark) alone, so this
// also applies to a copy that is retained, or whose rule is suspended or gone.
//
// A rule can also lose its permission because the operator was restarted with other flags, such as a shorter
// --trusted-namespaces. That is no withdrawal, and the copy stays. Flags cannot change while the operator
// runs, so once it has seen the copy permitted (e.Seen.Permission), every refusal is a withdrawal.
//
// A grant to read is either a ReplicationSourceConfig, or an annotation on the source in a dialect: the syntax of a tool such as reflector.
func (e evaluation) revoke(d *Decision) bool {
	owner := e.mark.Owner
	_, aliased := e.writtenUnderAlias()
	if aliased || owner.Kind == v1alpha1.KindSecretSynchronizer || !e.Hub.Watches(owner.Namespace) {
		return false // The copy is checked under its cluster's other name, needs no grant, or is not this operator's to judge.
	}

	// May the rule still write here?
	cause := change.Cause{Reason: reasonRevoked, Evidence: e.Destination.evidence()}
	writeErr := e.Policy.MayWrite(e.Destination.WriteBy(owner.Namespace))
	if refusal.Is(writeErr, v1alpha1.ReasonNotAllowed) {
		if !e.Seen.Permission && !e.lostAcceptance() {
			noteKeptForFlags(d)
			return false
		}
		e.removeRevoked(d, e.planner.Delete(e.Existing, cause), cause)
		return true
	}

	// May it still read the source's keys that are in the copy (e.mark.Reads)?
	ref := e.sourceRef()
	source, sourceErr := e.Hub.Object(ref)
	// A placeholder, which is a user's own object that kubeferry fills, needs a grant even in a trusted namespace.
	needsGrant := e.mark.Output == v1alpha1.OutputPlaceholder
	permit, evidence, readErr := e.mayRead(owner, ref, needsGrant, source, sourceErr)
	denied := refusal.Is(readErr, v1alpha1.ReasonNotAllowed)
	// A grant that has been narrowed denies nothing, but may no longer cover every key. A suspended or invalid one still covers its keys.
	allKeysCovered, grantIsSuspended := !denied && permit.Kept.Allow(e.mark.Reads...), permit.Why != nil
	switch {
	case allKeysCovered:
		if writeErr == nil && (readErr == nil || grantIsSuspended) {
			d.Seen.Permission = true // Any other error says only that the grants could not be read.
		}
		return false
	case sourceErr != nil:
		return false // The source cannot be read, and its annotations may hold a grant.
	case denied && e.grantedInAnyDialect(ref, source):
		return false // The grant is still there, in annotations that --annotations has turned off.
	case denied && source == nil && outlivesSource(*e.mark):
		return false // It is a placeholder, whose grant went only because its source did.
	case !e.Seen.Permission && !e.readThroughGrant():
		noteKeptForFlags(d)
		return false
	}

	cause.Evidence = append(append(cause.Evidence, evidence...), change.Unchanged(ref.OnHub(), source))
	removal := e.planner.Delete(e.Existing, cause)
	if anyDialectIsOn := e.Dialects != nil; denied && source == nil && anyDialectIsOn {
		// The grant may have been in the annotations of the source, which may be about to be created again.
		// So the copy gets the default grace period, and counts towards its rule's deletion limit.
		deletion := e.deletionPolicy()
		deletion.Retain, deletion.Grace.Duration = false, DefaultGracePeriod
		removal = e.planner.Prune(e.Existing, deletion, change.Cause{Reason: reasonSourceGone, Evidence: cause.Evidence})
	}
	e.removeRevoked(d, removal, cause)
	return true
}

// removeRevoked makes removal the decision's change, unless the copy is from a backup and its grant may be yet to be restored.
func (e evaluation) removeRevoked(d *Decision, removal change.Change, cause change.Cause) {
	d.Change = removal
	if keep, waits := e.keepIfRestored(e.Seen.Permission, cause); waits {
		d.Change = keep
	}
	d.Revokes = d.Change.Destructive
}

// noteKeptForFlags extends the rule's NotAllowed error, to say that the existing copy stays because the
// operator's flags may have changed. The copy's deletion policy still applies.
func noteKeptForFlags(d *Decision) {
	if d.Won && refusal.Is(d.Claims[0].Err, v1alpha1.ReasonNotAllowed) {
		d.Claims[0].Err = fmt.Errorf("%w; what is already copied stays, since it may be the operator's --trusted-namespaces, --namespace or --argocd-namespace that has changed", d.Claims[0].Err)
	}
}

// lostAcceptance reports whether an accept-from annotation allowed the copy, and no longer does. It asks
// an empty Policy, so that the answer does not depend on the flags.
func (e evaluation) lostAcceptance() bool {
	err := access.Policy{}.MayWrite(e.Destination.WriteBy(e.mark.Owner.Namespace))
	return e.mark.Permit == ownership.PermitGrant && refusal.Is(err, v1alpha1.ReasonNotAllowed)
}

// readThroughGrant reports whether the copy's markers show that a grant let its rule read the source.
// The alternative is that the rule needed none, because the operator's flags trusted its namespace.
func (e evaluation) readThroughGrant() bool {
	switch kind := e.Destination.Kind; {
	case e.Policy.Trusts(e.mark.Owner.Namespace):
		return true // The namespace is trusted now, so a refusal can only be for lack of a grant.
	case kind != KindSecret && kind != KindConfigMap, privilegedKey(*e.mark) != "":
		return false // Only a trusted rule can have written it.
	case e.mark.Permit == "":
		// The first release did not record the permission. A placeholder always needs a grant, and any other copy may rest on trust.
		return e.mark.Output == v1alpha1.OutputPlaceholder
	}
	return e.mark.Permit != ownership.PermitTrust
}

// checkKeepsTrustedKeys returns an error if the rule's namespace is no longer trusted, and an update of its copy would
// remove a label, an annotation or a data key that only trust allowed. A change of flags must not remove anything.
func (e evaluation) checkKeepsTrustedKeys(source *Source) error {
	if e.mark.Owner != source.Owner || e.Policy.Trusts(source.Owner.Namespace) {
		return nil
	}
	lost := privilegedKey(*e.mark)
	mayRestOnTrust := !e.Seen.Permission && !e.readThroughGrant()
	if lost == "" && mayRestOnTrust && !source.Keys.Allow(e.mark.Reads...) {
		lost = "keys that no grant covers"
	}
	if lost == "" {
		return nil
	}
	return refusal.New(v1alpha1.ReasonNotAllowed, "%s in cluster %s has %s, which only a rule in a trusted namespace may write; add %s to --trusted-namespaces, or delete the copy",
		e.Destination.Ref, e.Destination.Cluster.Name, lost, source.Owner.Namespace)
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
	grantedByResource := mark.Permit == ownership.PermitGrant // A grant in the source's annotations is recorded as PermitSource.
	return mark.Output == v1alpha1.OutputPlaceholder && !grantedByResource
}

// grantedInAnyDialect reports whether a source's annotations still allow the read. Turning their dialect off withdraws nothing.
func (e evaluation) grantedInAnyDialect(ref Ref, source change.Object) bool {
	if source == nil {
		return false
	}
	by := e.mark.Owner.Namespace
	read := access.Read{By: by, ByObject: e.Hub.Namespace(by), Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, NeedsGrant: true}
	_, err := e.Policy.MayRead(read, e.AllDialects.Read(ref.Kind, source).Grants)
	return !refusal.Is(err, v1alpha1.ReasonNotAllowed)
}
