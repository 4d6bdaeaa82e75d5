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

// errAlias says that the destination is the source itself, or a copy, under another name of the same cluster. It needs no write, and is not reported.
var errAlias = errors.New("the destination is known under another name")

// checkOverwrite returns why the source's copy must not be written over what is at the destination, or nil.
// It sets d.Retry for a conflict whose end no watch would report.
func (e evaluation) checkOverwrite(d *Decision, source *Source) error {
	switch {
	case e.Existing != nil && e.Existing.GetUID() == source.Object.GetUID():
		return errAlias
	case e.WriteErr != nil:
		return e.WriteErr
	case source.Placeholder && (e.Existing == nil || e.Existing.GetUID() != source.Resource.UID):
		return refusal.New(v1alpha1.ReasonPending, "%s has gone, or has been made again", e.Destination.Ref)
	case e.mark == nil && e.IsRemoteSource:
		return refusal.New(v1alpha1.ReasonConflict,
			"%s in cluster %s is the source of a rule there, and a source is never adopted; remove one of the rules", e.Destination.Ref, e.Destination.Cluster.Name)
	case e.mark == nil:
		return nil // There is no copy yet. If someone else's object is there, Put asks mayTakeOver.
	case e.mark.Owner != source.Owner && (e.whyOwnerKeeps() != nil || e.wantedUnderAlias(&e.mark.Owner)):
		d.Retry = true
		return refusal.New(v1alpha1.ReasonConflict,
			"%s in cluster %s belongs to %s; change one of the rules, or delete the copy", e.Destination.Ref, e.Destination.Cluster.Name, e.mark.Owner)
	}
	if alias, ok := e.writtenUnderAlias(); ok && alias.Connected && e.wantedIn(alias.Cluster, &source.Owner) {
		return errAlias
	}
	return e.checkTrustLost(source)
}

// write sets d.Change to the write of the winning claim's copy, or returns why it cannot be written.
func (e evaluation) write(d *Decision) error {
	claim, source := d.Claims[0], d.Claims[0].Source
	if err := e.checkOverwrite(d, source); err != nil {
		return err
	}
	made, err := claim.Copy(e.Destination)
	if err != nil {
		return err
	}
	if err := e.checkOwnerRestored(source, made); err != nil {
		return err
	}
	_, annotated := AnnotatedObject(source.Owner)
	hasAdoptField := !annotated && source.Owner.Kind != v1alpha1.KindSecretSynchronizer
	d.Change, err = e.planner.Put(change.Output{
		Object: made.Object, Reads: made.Reads, Type: source.OutputType(), Owner: source.Owner, Source: source.Ref.NamespacedName,
		Deletion: source.Deletion, Evidence: slices.Concat(source.Rule.Evidence, source.Evidence), NeverRecreate: source.Placeholder,
		Notes: ownership.Notes{Permit: source.permit(), GraceSet: source.GraceSet}, Inherited: e.inheritedKeys(source),
		SuggestAdopt: hasAdoptField && !source.Adopt && e.mayAdopt(source),
		MayTakeOver:  func(change.Object) bool { return e.mayTakeOver(claim, len(d.Claims) == 1) },
	}, e.Existing)
	if err != nil {
		return err
	}
	d.Writes, d.Seen = true, Seen{RuleAndSource: true, Permission: true}
	if source.Placeholder {
		d.Claims[0].Warning = CheckPlaceholderType(source.Object, e.Existing)
	}
	return nil
}

// inheritedKeys returns the keys that mittwald's replicator wrote to the existing object, and that the source has lost since.
// Its list is used only until kubeferry has recorded a Permit on the object. After that, a key of such a name is someone else's.
func (e evaluation) inheritedKeys(source *Source) []string {
	takenOver := e.mark != nil && e.mark.Permit != ""
	renamed := !source.Placeholder && source.Ref.Name != e.Destination.Name // mittwald pushes a copy only under its source's name.
	if e.Existing == nil || takenOver || renamed {
		return nil
	}
	listed, present := selector.Split(e.Existing.GetAnnotations()[v1alpha1.PrefixMittwald+"replicated-keys"]), DataKeys(source.Object)
	return slices.DeleteFunc(DataKeys(e.Existing), func(key string) bool { return !slices.Contains(listed, key) || slices.Contains(present, key) })
}

func (e evaluation) mayAdopt(source *Source) bool {
	return source.Policy.MayAdopt(e.Destination.WriteBy(source.Owner.Namespace))
}

// mayTakeOver reports whether the claim's rule may overwrite an existing object that is not its own, and that
// no other rule keeps. alone says that no other rule claims the destination.
func (e evaluation) mayTakeOver(claim Claim, alone bool) bool {
	source := claim.Source
	_, marked := ownership.Read(e.Existing)
	switch {
	case e.mark != nil: // It is a copy that another rule has abandoned.
		return e.mark.Output == source.OutputType() && (e.mayAdopt(source) || e.mark.Owner.Namespace == source.Owner.Namespace)
	case marked: // It is another kind of output, such as a cluster Secret.
		return false
	case source.Placeholder: // Its own annotations ask to be filled.
		return true
	case !e.mayAdopt(source) || e.existingIsSource():
		return false
	case claim.Target.OriginOf == nil: // The rule is a resource, and not another tool's annotations.
		return source.Adopt
	}
	// Another tool's markers that name no source are believed only if just one source asks.
	origin := claim.Target.OriginOf(e.Existing)
	return origin == ThisSource || (origin == UnnamedSource && alone)
}

// existingIsSource reports whether the existing object holds a rule in its annotations, or is an object
// of the hub that a rule or a grant names. It compares UIDs, because the hub may have a second name.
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
