package replicator

import (
	"cmp"
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/kube/writer"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
)

// visit is one look at one slot. Everything in it was read at one moment.
type visit struct {
	*lane
	slot  replication.Slot
	place writer.Store
	feeds []*replication.Feed
	// existing is what is in the slot, and mark its mark if it is this installation's copy.
	existing client.Object
	mark     *ownership.Mark
	// rule is the active rule that the mark names, if any.
	rule *replication.Rule
	// declared says that the rule has been seen, active or not, and fed that it has a feed from the mark's source.
	declared, fed bool
	will          *ownership.Deletion

	// reprieved says that the copy has lost its grant along with its source, and is given a grace period.
	reprieved bool
	next      work.Next
}

// settle makes one slot what the rules say.
func (l *lane) settle(ctx context.Context, ref replication.Ref) work.Next {
	v := l.look(ref)
	if v == nil {
		return work.Next{}
	}
	d := replication.Decide(v.slot, v.feeds, v.mark)

	err := v.place.Complete(ref.Namespace)
	if err == nil && refusal.Is(v.slot.NamespaceErr, v1alpha1.ReasonPending) {
		err = v.slot.NamespaceErr
	}
	if err == nil {
		err = v.act(ctx, d)
	}
	switch {
	case errors.Is(err, change.ErrStale):
		return work.Next{Retry: true}
	case errors.Is(err, errTwin):
		d.Claims, err = d.Claims[1:], nil
	case d.Held:
		d.Claims[0].Err = err
	case refusal.Is(err, v1alpha1.ReasonFailed) && v.rule != nil:
		v.tell(v.rule, refusal.ReasonOf(err), true, err.Error())
	}
	l.record(v, d.Claims)
	v.next.Retry = v.next.Retry || refusal.Is(err, v1alpha1.ReasonFailed)
	return v.next
}

// look returns nil if the lane has nothing to do with the slot's kind.
func (l *lane) look(ref replication.Ref) *visit {
	l.mu.RLock()
	defer l.mu.RUnlock()
	shelf := l.shelves[ref.Kind]
	if shelf == nil {
		return nil
	}
	v := &visit{
		lane: l, slot: l.slot(ref), place: writer.Store{Mirror: shelf.Mirror, Cluster: l.name},
		feeds: l.feeds.at(ref), existing: shelf.Get(ref.NamespacedName),
	}
	if v.existing == nil {
		return v
	}
	if mark, ours := l.markOf(v.existing); ours {
		v.mark, v.rule, v.declared = &mark, l.active[mark.Owner], l.declared[mark.Owner] != nil
		v.fed = l.feeds.byOwner[mark.Owner][mark.Source] != nil
		if will, ok := l.lastWill[mark.Owner]; ok {
			v.will = &will
		}
	}
	return v
}

// act returns the result for the claim that holds the slot or, if none does, for the copy that is there.
func (v *visit) act(ctx context.Context, d replication.Decision) error {
	var refused error
	if d.Held {
		if refused = d.Claims[0].Err; refused == nil {
			// What a narrowed grant no longer covers goes with this write.
			if refused = v.write(ctx, d); refused == nil || errors.Is(refused, change.ErrStale) {
				return refused
			}
		}
	}
	switch {
	case v.revoked():
		return cmp.Or(v.revoke(ctx), refused)
	case v.reprieved:
		_, err := v.retire(ctx, ownership.DeletionFor(v1alpha1.Deletion{}, replication.DefaultGracePeriod), "its source is gone")
		return cmp.Or(err, refused)
	case !d.Held:
		return v.prune(ctx)
	case refusal.Is(refused, v1alpha1.ReasonSourceGone):
		return v.outlive(ctx, d.Claims[0])
	case v.mark != nil && !v.mark.DeleteAfter.IsZero() && v.mark.Owner == d.Claims[0].Feed.Owner && d.Claims[0].Feed.Object != nil:
		// The source is back, if unusable, so its next absence gets a grace period of its own.
		return cmp.Or(v.apply(ctx, v.planner().Keep(v.existing, d.Claims[0].Feed.Deletion)), refused)
	}
	return refused
}

func (v *visit) planner() change.Planner { return v.hub.Writer.Planner(v.place) }

func (v *visit) apply(ctx context.Context, c change.Change) error {
	_, err := v.hub.Writer.Apply(ctx, v.place, c)
	return err
}

func (v *visit) tell(rule *replication.Rule, reason v1alpha1.Reason, warning bool, message string) {
	v.hub.Events.Record(events.Event{
		To: rule.Resource, About: events.About(v.slot.Kind, v.slot.NamespacedName, v.name), Warning: warning, Reason: reason, Message: message,
	})
}
