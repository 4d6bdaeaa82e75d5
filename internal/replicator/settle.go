package replicator

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/mirror"
	"kubeferry.dev/kubeferry/internal/notice"
	"kubeferry.dev/kubeferry/internal/ownership"
	"kubeferry.dev/kubeferry/internal/refusal"
	"kubeferry.dev/kubeferry/internal/replica"
	"kubeferry.dev/kubeferry/internal/work"
	"kubeferry.dev/kubeferry/internal/writer"
)

// visit is one look at one slot. Everything in it was read at one moment.
type visit struct {
	*lane
	slot  replica.Slot
	place writer.Place
	feeds []*replica.Feed
	// existing is what is in the slot, and mark its mark if it is this installation's copy.
	existing client.Object
	mark     *ownership.Mark
	// rule is the active rule that the mark names, if any.
	rule *replica.Rule
	// declared says that the rule has been seen, active or not, and fed that it has a feed from the mark's source.
	declared, fed bool
	will          *ownership.Deletion

	next work.Next
}

// settle makes one slot what the rules say.
func (l *lane) settle(ctx context.Context, ref replica.Ref) work.Next {
	v := l.look(ref)
	if v == nil {
		return work.Next{}
	}
	d := replica.Decide(v.slot, v.feeds, v.mark)

	err := v.place.Complete(ref.Namespace)
	if err == nil && refusal.Is(v.slot.NamespaceErr, v1alpha1.ReasonPending) {
		err = v.slot.NamespaceErr
	}
	if err == nil {
		err = v.act(ctx, d)
	}
	if errors.Is(err, writer.ErrStale) {
		return work.Next{Retry: true}
	}
	if d.Held {
		d.Claims[0].Err = err
	} else if err != nil && v.rule != nil {
		v.tell(v.rule, refusal.ReasonOf(err), true, err.Error())
	}
	l.record(v, d.Claims)
	v.next.Retry = v.next.Retry || refusal.Is(err, v1alpha1.ReasonFailed)
	return v.next
}

// look returns nil if the lane has nothing to do with the slot's kind.
func (l *lane) look(ref replica.Ref) *visit {
	l.mu.RLock()
	defer l.mu.RUnlock()
	shelf := l.shelves[ref.Kind]
	if shelf == nil {
		return nil
	}
	v := &visit{
		lane: l, slot: l.slot(ref), place: writer.Place{Mirror: shelf.Mirror, Cluster: l.name},
		feeds: l.feeds.at(ref), existing: shelf.Get(ref.NamespacedName),
	}
	if v.existing == nil {
		return v
	}
	if mark, ours := l.hub.Installation.Owns(v.existing, v1alpha1.OutputCopy); ours {
		v.mark, v.rule, v.declared = &mark, l.active[mark.Owner], l.declared[mark.Owner] != nil
		v.fed = l.feeds.byOwner[mark.Owner][mark.Source] != nil
		if will, ok := l.lastWill[mark.Owner]; ok {
			v.will = &will
		}
	}
	return v
}

// act returns the result for the claim that holds the slot or, if none does, for the copy that is there.
func (v *visit) act(ctx context.Context, d replica.Decision) error {
	if !d.Held {
		return v.prune(ctx)
	}
	claim := d.Claims[0]
	switch {
	case claim.Err == nil:
		return v.write(ctx, claim)
	case refusal.Is(claim.Err, v1alpha1.ReasonSourceGone):
		return v.outlive(ctx, claim)
	}
	return claim.Err
}

func (v *visit) write(ctx context.Context, claim replica.Claim) error {
	feed := claim.Feed
	if v.mark != nil && v.mark.Owner != feed.Owner && v.frozen() {
		return refusal.New(v1alpha1.ReasonConflict,
			"%s in cluster %s belongs to %s, which is not running; change one of the rules, or delete the copy", v.slot.Ref, v.name, v.mark.Owner)
	}
	obj, err := claim.Copy(v.slot)
	if err != nil {
		return err
	}
	want := writer.Output{
		Object: obj, Sort: v1alpha1.OutputCopy, Owner: feed.Owner, Source: feed.Ref.NamespacedName, Deletion: feed.Deletion,
		Adoptable: feed.Owner.Kind != v1alpha1.KindSecretSynchronizer,
		TakeOver:  func(existing client.Object) bool { return v.mayTakeOver(claim, existing) },
	}
	action, err := v.hub.Writer.Put(ctx, v.place, want, v.existing)
	if refusal.Is(err, v1alpha1.ReasonNamespaceMissing) && claim.Target.CreateNamespace && v.slot.NamespaceObject == nil {
		if err = v.createNamespace(ctx); err == nil {
			action, err = v.hub.Writer.Put(ctx, v.place, want, v.existing)
		}
	}
	switch {
	case err != nil:
		// No watch tells when a namesake that the mirror cannot see goes, or a namespace comes that it cannot list.
		v.next.Retry = v.existing == nil && (refusal.Is(err, v1alpha1.ReasonConflict) || refusal.Is(err, v1alpha1.ReasonNamespaceMissing))
	case action == writer.Created:
		v.tell(feed.Rule, v1alpha1.ReasonReplicated, false, fmt.Sprintf("%s is copied to %s in cluster %s", feed.Ref, v.slot.NamespacedName, v.name))
	case action == writer.Adopted:
		v.tell(feed.Rule, v1alpha1.ReasonAdopted, false, fmt.Sprintf("%s in cluster %s is adopted as a copy of %s", v.slot.Ref, v.name, feed.Ref))
	}
	return err
}

// mayTakeOver is asked only about an object that no rule keeps: an abandoned copy, or someone else's.
func (v *visit) mayTakeOver(claim replica.Claim, existing client.Object) bool {
	if v.mark != nil {
		return true
	}
	_, marked := ownership.Read(existing)
	return !marked && claim.Feed.Adopt
}

func (v *visit) createNamespace(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	err := v.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: v.slot.Namespace}})
	if client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("cannot create namespace %s in cluster %s: %w", v.slot.Namespace, v.name, err)
	}
	return nil
}

// outlive deals with a copy whose source is gone.
func (v *visit) outlive(ctx context.Context, claim replica.Claim) error {
	if err := v.hub.Judge.Steady(ctx); err != nil {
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
		return v.rule.Fault != nil
	}
	return v.declared || !v.hub.Judge.Watches(v.mark.Owner.Namespace)
}

// prune deals with a copy that nothing claims.
func (v *visit) prune(ctx context.Context) error {
	switch {
	case v.mark == nil:
		return nil
	case v.frozen() && v.rule != nil && v.rule.Deletion.Retain:
		// The one thing that a suspended or invalid rule may still write: that the copy is to outlive it.
		return v.hub.Writer.Hold(ctx, v.place, v.existing, v.rule.Deletion)
	case v.frozen():
		return nil
	}
	deletion, err := v.deletion(ctx)
	if err != nil || deletion == nil {
		return err
	}
	_, err = v.retire(ctx, *deletion, "nothing asks for it any more")
	return err
}

// deletion returns what is to become of an unclaimed copy, or nil if it stays as it is.
func (v *visit) deletion(ctx context.Context) (*ownership.Deletion, error) {
	deletion := v.mark.Deletion
	switch {
	case v.rule != nil:
		deletion = v.rule.Deletion
	case v.will != nil:
		deletion = *v.will
	}
	if deletion.Retain {
		return &deletion, nil
	}

	switch following, err := v.followsRegistration(); {
	case err != nil:
		return nil, err
	case following == stays:
		return nil, nil //nolint:nilnil // See the function's comment.
	case following == goesAtOnce:
		deletion.Grace.Duration = 0
	}
	if v.rule == nil {
		return &deletion, v.hub.Judge.Confirm(ctx, v.mark.Owner)
	}
	return &deletion, v.hub.Judge.Steady(ctx)
}

type fate int

const (
	// goesAtOnce is for a copy that its rule has dropped.
	goesAtOnce fate = iota
	goesAfterGrace
	stays
)

// followsRegistration judges the copy of a cluster Secret that is not being fed.
// It lasts as long as the cluster Secret, which has a grace period of its own.
func (v *visit) followsRegistration() (fate, error) {
	if v.mark.Owner.Kind != v1alpha1.KindSecretSynchronizer || v.rule != nil && len(v.rule.Targets) == 0 {
		return goesAtOnce, nil
	}
	if err := v.hub.Secrets.Complete(v.mark.Source.Namespace); err != nil {
		return stays, err
	}
	if v.fed {
		return goesAtOnce, nil
	}
	if source := v.hub.Secrets.Get(v.mark.Source); source != nil {
		if mark, ours := v.hub.Installation.Owns(source, v1alpha1.OutputCluster); ours && mark.Owner == v.mark.Owner {
			return stays, nil
		}
	}
	return goesAfterGrace, nil
}

func (v *visit) retire(ctx context.Context, deletion ownership.Deletion, why string) (time.Time, error) {
	var sources *mirror.Mirror
	if deletion.Grace.Duration > 0 {
		sources = v.sources[v.slot.Kind]
	}
	action, deadline, err := v.hub.Writer.Retire(ctx, v.place, v.existing, deletion, sources)
	v.next.At = deadline
	if err == nil && action == writer.Deleted && v.rule != nil {
		v.tell(v.rule, v1alpha1.ReasonDeleted, false, fmt.Sprintf("%s in cluster %s is deleted, since %s", v.slot.Ref, v.name, why))
	}
	return deadline, err
}

func (v *visit) tell(rule *replica.Rule, reason v1alpha1.Reason, warning bool, message string) {
	v.hub.Notices.Post(notice.Notice{
		To: rule.Resource, About: notice.About(v.slot.Kind, v.slot.NamespacedName, v.name), Warning: warning, Reason: reason, Message: message,
	})
}
