package replication

import (
	"errors"
	"slices"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/selector"
)

// errAlias says that the destination needs no write, because its cluster has two names. It is not reported to the user.
//
// For example, the hub is "in-cluster", and is also registered as "prod". A rule that selects both
// names reaches each object there twice. Under "prod" it may find its own source, or the copy that it wrote under "in-cluster".
var errAlias = errors.New("the destination is known under another name")

// checkOverwrite returns an error if the source's copy must not be written over the object at the destination.
// It sets d.Retry if another rule owns that object, because no watch reports when that rule gives it up.
// e.mark holds the object's ownership markers, and is nil unless this installation wrote it as a copy or filled it.
func (e evaluation) checkOverwrite(d *Decision, source *Source) error {
	// An alias is another name of the destination's cluster. See errAlias.
	switch {
	case e.Existing != nil && e.Existing.GetUID() == source.Object.GetUID():
		return errAlias // The destination is the source itself.
	case e.WriteErr != nil:
		return e.WriteErr
	case source.Placeholder && (e.Existing == nil || e.Existing.GetUID() != source.Resource.UID):
		// A placeholder is a user's own object, whose annotations are a rule that asks to have it filled. The
		// rule was read from the object with the UID in source.Resource, and must not fill any other.
		return refusal.New(v1alpha1.ReasonPending, "%s has gone, or has been made again", e.Destination.Ref)
	case e.mark == nil && e.IsRemoteSource:
		return refusal.New(v1alpha1.ReasonConflict,
			"%s in cluster %s is the source of a rule there, and a source is never adopted; remove one of the rules", e.Destination.Ref, e.Destination.Cluster.Name)
	case e.mark == nil:
		return nil // There is no copy yet. If someone else's object is there, Put asks mayTakeOver.
	case e.mark.Owner != source.Owner && (e.whyOwnerKeeps() != nil || e.wantedUnderAlias(&e.mark.Owner)):
		// Another rule wrote the copy and still keeps it: that rule is suspended, say, or selects the cluster by its other name.
		d.Retry = true
		return refusal.New(v1alpha1.ReasonConflict,
			"%s in cluster %s belongs to %s; change one of the rules, or delete the copy", e.Destination.Ref, e.Destination.Cluster.Name, e.mark.Owner)
	}
	if alias, ok := e.writtenUnderAlias(); ok && alias.Connected && e.wantedIn(alias.Cluster, &source.Owner) {
		return errAlias // The copy was written under the cluster's other name, and is kept up to date under that name.
	}
	return e.checkKeepsTrustedKeys(source)
}

// write sets d.Change to the write of the winning claim's copy, or returns why it cannot be written.
func (e evaluation) write(d *Decision) error {
	claim, source := d.Claims[0], d.Claims[0].Source
	if err := e.checkOverwrite(d, source); err != nil {
		return err
	}
	wanted, err := claim.Copy(e.Destination)
	if err != nil {
		return err
	}
	if err := e.checkKeepsOwnerLabels(source, wanted); err != nil {
		return err
	}
	// A conflict's message suggests setting adopt only if the rule has that field. Annotations and synchronizers do not.
	_, annotated := AnnotatedObject(source.Owner)
	hasAdoptField := !annotated && source.Owner.Kind != v1alpha1.KindSecretSynchronizer
	// The notes are stored on the copy, for later decisions. Permit says what allowed this write, such as a grant or a trusted namespace.
	// GraceSet says whether the rule set its own grace period.
	notes := ownership.Notes{Permit: source.permit(), GraceSet: source.GraceSet}
	d.Change, err = e.planner.Put(change.Output{
		Object: wanted.Object, Reads: wanted.Reads, Type: source.OutputType(), Owner: source.Owner, Source: source.Ref.NamespacedName,
		Deletion: source.Deletion, Evidence: slices.Concat(source.Rule.Evidence, source.Evidence), NeverRecreate: source.Placeholder,
		Notes: notes, Inherited: e.inheritedKeys(source),
		SuggestAdopt: hasAdoptField && !source.Adopt && e.mayAdopt(source),
		MayTakeOver:  func(change.Object) bool { return e.mayTakeOver(claim, len(d.Claims) == 1) },
	}, e.Existing)
	if err != nil {
		return err
	}
	d.Writes = true
	// The rule, its source and its permission all exist now. If one is missing later, it was removed, and is not waiting to be restored.
	d.Seen = Seen{RuleAndSource: true, Permission: true}
	if source.Placeholder {
		d.Claims[0].Warning = CheckPlaceholderType(source.Object, e.Existing)
	}
	return nil
}

// inheritedKeys returns the stale data keys to remove when kubeferry takes an object over from mittwald's replicator: those
// that the tool's replicated-keys annotation lists, and that the source no longer has. The annotation is ignored once
// kubeferry has written the object and noted a Permit on it, because a key of such a name is then someone else's.
func (e evaluation) inheritedKeys(source *Source) []string {
	takenOver := e.mark != nil && e.mark.Permit != ""
	renamed := !source.Placeholder && source.Ref.Name != e.Destination.Name // mittwald pushes a copy only under its source's name.
	if e.Existing == nil || takenOver || renamed {
		return nil
	}
	listed, present := selector.Split(e.Existing.GetAnnotations()[v1alpha1.PrefixMittwald+"replicated-keys"]), DataKeys(source.Object)
	var stale []string
	for _, key := range DataKeys(e.Existing) {
		if slices.Contains(listed, key) && !slices.Contains(present, key) {
			stale = append(stale, key)
		}
	}
	return stale
}

func (e evaluation) mayAdopt(source *Source) bool {
	return source.Policy.MayAdopt(e.Destination.WriteBy(source.Owner.Namespace))
}

// mayTakeOver reports whether the claim's rule may overwrite an existing object that is not its own, and that
// no other rule keeps. alone says that no other rule claims the destination.
func (e evaluation) mayTakeOver(claim Claim, alone bool) bool {
	source := claim.Source
	_, isOutput := ownership.Read(e.Existing)
	switch {
	case e.mark != nil: // It is a copy that another rule has abandoned.
		return e.mark.Output == source.OutputType() && (e.mayAdopt(source) || e.mark.Owner.Namespace == source.Owner.Namespace)
	case isOutput: // kubeferry wrote it, but not as a copy: it is a cluster Secret, for example.
		return false
	case source.Placeholder: // Its own annotations ask to be filled.
		return true
	case !e.mayAdopt(source) || e.existingIsSource():
		return false
	case claim.Target.OriginOf == nil: // Only a rule that is written in another tool's annotations has an OriginOf.
		return source.Adopt
	}
	// The rule is written in the annotations of a tool such as reflector, and takes over the copies which that tool made of its source.
	// OriginOf reads the tool's notes on the copy. If they name no source, taking it is safe only when no other rule claims it.
	origin := claim.Target.OriginOf(e.Existing)
	return origin == ThisSource || (origin == UnnamedSource && alone)
}

// existingIsSource reports whether the existing object is a source, and so must not be adopted: its annotations hold a rule, or
// it is an object of the hub that a rule or a grant names. It compares UIDs, because the hub may have a second name.
func (e evaluation) existingIsSource() bool {
	ref := e.Destination.Ref
	annotations := e.AllDialects.Read(ref.Kind, e.Existing)
	if annotations.Push != nil || annotations.Pull != nil {
		return true
	}
	if onHub, _ := e.Hub.Object(ref); onHub == nil || onHub.GetUID() != e.Existing.GetUID() {
		return false
	}
	configs, _ := e.Hub.Grants(ref.Namespace)
	return len(annotations.Grants) > 0 || e.Hub.IsRead(ref) || slices.ContainsFunc(configs, func(g Grants) bool { return len(g.BySource[ref]) > 0 })
}
