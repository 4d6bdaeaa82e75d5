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

// write plans the copy of the winning claim, or returns why there is none.
func (q question) write(d *Decision) error {
	claim, source := d.Claims[0], d.Claims[0].Source
	switch {
	case q.Existing != nil && q.Existing.GetUID() == source.Object.GetUID():
		return errAlias
	case q.WriteErr != nil:
		return q.WriteErr
	case source.Placeholder && (q.Existing == nil || q.Existing.GetUID() != source.Resource.UID):
		return refusal.New(v1alpha1.ReasonPending, "%s has gone, or has been made again", q.Destination.Ref)
	case q.mark == nil && q.SourceThere:
		return refusal.New(v1alpha1.ReasonConflict,
			"%s in cluster %s is the source of a rule there, and a source is never adopted; remove one of the rules", q.Destination.Ref, q.Destination.Cluster.Name)
	case q.mark == nil:
	case q.mark.Owner != source.Owner && (q.ownerKeeps() != nil || q.wantedUnderAlias(&q.mark.Owner)):
		d.Retry = true
		return refusal.New(v1alpha1.ReasonConflict,
			"%s in cluster %s belongs to %s; change one of the rules, or delete the copy", q.Destination.Ref, q.Destination.Cluster.Name, q.mark.Owner)
	default:
		if alias, ok := q.writtenUnderAlias(); ok && alias.Connected && q.wantedIn(alias.Cluster, &source.Owner) {
			return errAlias
		}
		if err := q.needsLostTrust(source); err != nil {
			return err
		}
	}

	made, err := claim.Copy(q.Destination)
	if err != nil {
		return err
	}
	if err := q.awaitOwner(source, made); err != nil {
		return err
	}
	_, annotated := AnnotatedObject(source.Owner)
	d.Change, err = q.planner.Put(change.Output{
		Object: made.Object, Reads: made.Reads, Type: source.OutputType(), Owner: source.Owner, Source: source.Ref.NamespacedName,
		Deletion: source.Deletion, Evidence: slices.Concat(source.Rule.Evidence, source.Evidence), InPlace: source.Placeholder,
		Notes: ownership.Notes{Permit: source.permit(), GraceSet: source.GraceSet}, Inherited: q.inheritedKeys(source),
		Adoptable: !annotated && !source.Adopt && source.Owner.Kind != v1alpha1.KindSecretSynchronizer && q.mayAdopt(source),
		TakeOver:  func(change.Object) bool { return q.mayTakeOver(claim, len(d.Claims) == 1) },
	}, q.Existing)
	if err != nil {
		return err
	}
	d.Writes, d.Seen = true, Seen{Inputs: true, Permission: true}
	if source.Placeholder {
		d.Claims[0].Warning = CheckPlaceholderType(source.Object, q.Existing)
	}
	return nil
}

// inheritedKeys returns the keys that mittwald's replicator wrote to the existing object, and that the source has lost since.
// Its list counts until kubeferry has recorded Notes: after that, a key of such a name is someone else's.
func (q question) inheritedKeys(source *Source) []string {
	if q.Existing == nil || q.mark != nil && q.mark.Permit != "" || !source.Placeholder && source.Ref.Name != q.Destination.Name {
		return nil
	}
	listed, present := selector.Split(q.Existing.GetAnnotations()[v1alpha1.PrefixMittwald+"replicated-keys"]), DataKeys(source.Object)
	return slices.DeleteFunc(DataKeys(q.Existing), func(key string) bool { return !slices.Contains(listed, key) || slices.Contains(present, key) })
}

func (q question) mayAdopt(source *Source) bool {
	return source.Policy.MayAdopt(q.Destination.WriteBy(source.Owner.Namespace))
}

// mayTakeOver is asked only about an object that no rule keeps: an abandoned copy, or someone else's. alone says that there is no other claim.
func (q question) mayTakeOver(claim Claim, alone bool) bool {
	source := claim.Source
	switch _, marked := ownership.Read(q.Existing); {
	case q.mark != nil:
		return q.mark.Output == source.OutputType() && (q.mayAdopt(source) || q.mark.Owner.Namespace == source.Owner.Namespace)
	case marked:
		return false
	case source.Placeholder:
		return true
	case !q.mayAdopt(source) || q.existingIsSource():
		return false
	case claim.Target.OriginOf == nil:
		return source.Adopt
	}
	// Another tool's markers that name no source are believed only if just one source asks.
	origin := claim.Target.OriginOf(q.Existing)
	return origin == ThisSource || origin == UnnamedSource && alone
}

// existingIsSource recognizes a source by its UID, whichever name its cluster goes by.
func (q question) existingIsSource() bool {
	ref := q.Destination.Ref
	annotations := q.AllDialects.Read(ref.Kind, q.Existing)
	if annotations.Push != nil || annotations.Pull != nil {
		return true
	}
	if onHub, _ := q.Hub.Object(ref); onHub == nil || onHub.GetUID() != q.Existing.GetUID() {
		return false
	}
	configs, _ := q.Hub.Grants(ref.Namespace)
	return len(annotations.Grants) > 0 || q.Hub.IsRead(ref) || slices.ContainsFunc(configs, func(g Grants) bool { return len(g.BySource[ref]) > 0 })
}
