package replicator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

// fate is what becomes of a copy that nothing claims, unless it is retained.
type fate int

const (
	// goesAtOnce is for a copy that its rule has dropped.
	goesAtOnce fate = iota
	// goesAfterGrace is for one whose source has gone.
	goesAfterGrace
	stays
)

// outlive deals with a claimed copy whose source is gone.
func (v *visit) outlive(ctx context.Context, claim replication.Claim) error {
	if err := v.hub.Guard.Verify(ctx); err != nil {
		return err
	}
	deadline, err := v.retire(ctx, claim.Feed.Deletion, "its source is gone")
	switch {
	case err != nil:
		return err
	case !deadline.IsZero():
		return fmt.Errorf("%w; the copy is deleted at %s", claim.Err, deadline.UTC().Format(time.RFC3339))
	}
	return claim.Err
}

// frozen reports whether the copy's rule keeps it without a claim: it is suspended, invalid, or not this process's to judge.
func (v *visit) frozen() bool {
	if v.rule != nil {
		return v.rule.Fault != nil || v.rule.Doubt() != nil
	}
	if v.declared || !v.hub.Watches(v.mark.Owner.Namespace) {
		return true
	}
	// Its annotations may still be there, in a dialect that has been turned off or has yet to be read.
	ref, carried := annotations.Carrier(v.mark.Owner)
	if !carried {
		return false
	}
	carrier := v.source(ref)
	return v.hub.Sources[ref.Kind].Complete(ref.Namespace) != nil || carrier != nil && ruleOf(v.mark.Owner, ref, annotations.All.Read(ref.Kind, carrier)) != nil
}

// prune deals with a copy that nothing claims.
func (v *visit) prune(ctx context.Context) error {
	switch {
	case v.mark == nil, v.watchedByItsWriter(), v.keptUnderAnotherName(nil) != "":
		return nil
	case v.frozen() && v.rule != nil && v.rule.Deletion.Retain:
		// The one thing that a suspended or invalid rule may still write: that the copy is to outlive it.
		return v.apply(ctx, v.planner().Keep(v.existing, v.rule.Deletion))
	case v.frozen():
		return nil
	case v.mark.Output == v1alpha1.OutputPlaceholder:
		return v.apply(ctx, v.planner().Release(v.existing))
	}

	deletion := v.mark.Deletion
	if v.rule != nil {
		deletion = v.rule.Deletion
	} else if v.will != nil {
		deletion = *v.will
	}
	if !deletion.Retain {
		fate, err := v.fate()
		if err == nil && fate != stays {
			err = v.confirm(ctx)
		}
		if err != nil || fate == stays {
			return err
		}
		if fate == goesAtOnce {
			deletion.Grace.Duration = 0
		}
	}
	_, err := v.retire(ctx, deletion, "nothing asks for it any more")
	return err
}

func (v *visit) fate() (fate, error) {
	if ref, carried := annotations.Carrier(v.mark.Owner); carried && v.source(ref) == nil {
		return goesAfterGrace, nil
	}
	if v.mark.Owner.Kind != v1alpha1.KindSecretSynchronizer || v.fed || v.rule != nil && len(v.rule.Targets) == 0 {
		return goesAtOnce, nil
	}
	// The copy of a cluster Secret lasts as long as that Secret, which has a grace period of its own.
	if err := v.hub.Secrets.Complete(v.mark.Source.Namespace); err != nil {
		return stays, err
	}
	if source := v.hub.Secrets.Get(v.mark.Source); source != nil {
		if mark, ours := v.hub.Installation.Owns(source, v1alpha1.OutputCluster); ours && mark.Owner == v.mark.Owner {
			return stays, nil
		}
	}
	return goesAfterGrace, nil
}

// confirm returns nil unless the copy is unwanted only because a watch is behind, or because kubeferry is being uninstalled.
func (v *visit) confirm(ctx context.Context) error {
	if err := v.verify(ctx); err != nil {
		return err
	}
	if _, carried := annotations.Carrier(v.mark.Owner); carried || v.rule != nil {
		return v.hub.Guard.Verify(ctx)
	}
	return v.hub.Guard.Verify(ctx, change.Absent(change.RuleRef(v.mark.Owner)))
}

func (v *visit) retire(ctx context.Context, deletion ownership.Deletion, why string) (time.Time, error) {
	cause := change.Cause{Reason: why}
	if sources := v.hub.Sources[v.slot.Kind]; deletion.Grace.Duration > 0 && v.mark != nil && sources.Complete(v.mark.Source.Namespace) == nil {
		cause.Evidence = append(cause.Evidence, change.Unchanged(change.OnHub(sources.Kind(), v.mark.Source), sources.Get(v.mark.Source)))
	}
	c := v.planner().Prune(v.existing, deletion, cause)
	action, deadline, err := c.Action, c.Mark.DeleteAfter, v.apply(ctx, c)
	v.next.At = deadline
	if err == nil && action == change.Delete && v.rule != nil {
		v.tell(v.rule, v1alpha1.ReasonDeleted, false, fmt.Sprintf("%s in cluster %s is deleted, since %s", v.slot.Ref, v.name, why))
	}
	return deadline, err
}

// revoked reports whether the copy rests on a permission that has been taken
// back. It goes by the mark alone, so it holds whatever has become of the rule.
func (v *visit) revoked() bool {
	mark := v.mark
	if mark == nil || mark.Owner.Kind == v1alpha1.KindSecretSynchronizer || v.writtenAsTwin() || !v.hub.Watches(mark.Owner.Namespace) {
		return false
	}
	if refusal.Is(v.hub.Policy.MayWrite(v.slot.WriteBy(mark.Owner.Namespace)), v1alpha1.ReasonNotAllowed) {
		return true
	}
	source := replication.Ref{Kind: v.slot.Kind, NamespacedName: mark.Source}
	permit, err := v.mayRead(mark.Owner, source, mark.Output == v1alpha1.OutputPlaceholder)
	if !refusal.Is(err, v1alpha1.ReasonNotAllowed) {
		return !permit.Kept.Allow(mark.Reads...)
	}
	if v.grantedInAnyDialect(mark.Owner, source) {
		return false
	}
	// A grant in annotations goes with its object, which may only be being made again.
	if len(v.dialects) > 0 && v.source(source) == nil {
		if v.mark.DeleteAfter.IsZero() || v.mark.DeleteAfter.After(v.hub.Clock.Now()) {
			v.reprieved = true
			return false
		}
	}
	return true
}

// revoke removes what a withdrawn grant allowed.
func (v *visit) revoke(ctx context.Context) error {
	// Deleting their CRD withdraws every grant at once, and is an uninstall.
	if err := v.hub.Guard.Verify(ctx, change.Absent(change.RuleRef(ownership.Owner{Kind: v1alpha1.KindReplicationSourceConfig, Namespace: v.mark.Source.Namespace, Name: "-"}))); err != nil {
		return err
	}
	if err := v.verifyGrant(ctx); err != nil {
		return err
	}
	if err := v.apply(ctx, v.planner().Delete(v.existing, change.Cause{Reason: "it is no longer allowed"})); err != nil {
		return err
	}
	if v.rule != nil {
		v.tell(v.rule, v1alpha1.ReasonDeleted, true, fmt.Sprintf("what was copied to %s in cluster %s is removed, since it is no longer allowed", v.slot.Ref, v.name))
	}
	return nil
}

// watchedByItsWriter reports whether the copy was written under another name of this cluster, whose lane is there to prune it.
func (v *visit) watchedByItsWriter() bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	m, via := v.members[v.name], v.lanes[v.mark.Cluster()]
	return m != nil && via != nil && via.shelves[v.slot.Kind] != nil && slices.Contains(v.aliasesOf(m), via.name)
}

// keptUnderAnotherName returns another name of this cluster under which the copy is wanted: by owner, or by any rule if that is nil.
func (v *visit) keptUnderAnotherName(owner *ownership.Owner) string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var names []string
	// A name that has left the fleet keeps its copies, though they can still be seen under this one.
	if via := v.mark.Cluster(); v.isTwin(via) || v.members[via] == nil {
		names = append(names, via)
	}
	if m := v.members[v.name]; m != nil {
		names = append(names, v.aliasesOf(m)...)
	}
	for _, name := range names {
		if name != v.name && v.wantedAs(name, owner) {
			return name
		}
	}
	return ""
}

// writtenAsTwin reports whether the copy was written under another name of this cluster, whose lane is then its judge.
func (v *visit) writtenAsTwin() bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.isTwin(v.mark.Cluster())
}

// isTwin reports whether a name that a copy here was written under may be this cluster's too. A cluster
// that was restored from another's backup has such copies, and another UID. The caller holds the lock.
func (l *lane) isTwin(name string) bool {
	own, other := l.members[l.name], l.members[name]
	return own != nil && other != nil && name != l.name && (!own.identified || !other.identified || slices.Contains(l.aliasesOf(own), name))
}

// wantedAs reports whether the slot is claimed if its cluster is taken for that of another name. The caller holds the lock.
func (v *visit) wantedAs(name string, owner *ownership.Owner) bool {
	slot := v.slot
	slot.Cluster = replication.Cluster{Name: name, Departed: true}
	if other := v.members[name]; other != nil {
		slot.Cluster = other.Cluster
	}
	for _, feed := range v.feeds {
		if _, wanted := feed.Claim(slot); wanted && (owner == nil || *owner == feed.Owner) {
			return true
		}
	}
	return false
}
