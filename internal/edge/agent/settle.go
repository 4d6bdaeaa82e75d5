package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/kube/writer"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

const (
	// quietTime is how long all else must have been at rest before a webhook configuration goes in.
	quietTime = 500 * time.Millisecond
	// lastWait is the longest that it waits for things that may never come.
	lastWait = 15 * time.Second
	// repairGap keeps a fight with a controller over one field down to a slow one.
	repairGap = time.Second
	// shortLife is how soon an object must have gone again for that to count as a fight.
	shortLife = 10 * time.Second
	// headStart is how long a controller upstream has to write the status of a new object, and so keep it for itself.
	headStart = 3 * time.Second
	// namesakeGap is how often someone else's object that stands in for a create-once one is looked at. No watch shows it go.
	namesakeGap = 10 * time.Minute
)

// result is what came of the last look at a place.
type result struct {
	unvisited bool
	source    edge.Ref
	// reason is empty if the place is in sync.
	reason  v1alpha1.Reason
	message string

	waitingSince, created, repaired time.Time
	// remakeGap grows while something deletes the object as fast as it is made.
	remakeGap time.Duration
	// altered is what the server made of the last write, if that does not hold what was sent. Sending it again would change nothing.
	altered       *unstructured.Unstructured
	alteredDigest string
	// agreed is the versions of the source and the output when they were last found in sync. It spares the echo of each write a comparison.
	agreed [2]string
	// sentStatus is the versions between which a status was last carried, for the same reason.
	sentStatus [2]string
}

// visit is one look at one place.
type visit struct {
	*flow
	result
	ref      edge.Ref
	shelf    sight
	existing *unstructured.Unstructured
	next     work.Next
}

func (f *flow) settle(ctx context.Context, ref edge.Ref) work.Next {
	f.mu.Lock()
	v, shelf := &visit{flow: f, ref: ref, result: f.results[ref]}, f.shelves[ref.GroupKind]
	f.mu.Unlock()
	offers := f.offers(ref)

	var err error
	if v.shelf, err = shelf.see(); err == nil {
		v.existing, _ = v.shelf.mirror.Get(ref.NamespacedName).(*unstructured.Unstructured)
		err = v.act(ctx, offers)
	} else if len(offers) > 0 {
		v.source = offers[0].ref()
	} else {
		err = nil
	}
	if errors.Is(err, change.ErrStale) || ctx.Err() != nil {
		return work.Next{Retry: true}
	}
	v.record(err, len(offers) > 0)
	v.next.Retry = err != nil && v.next.At.IsZero() && !errors.Is(err, errUnread)
	return v.next
}

func (v *visit) record(err error, wanted bool) {
	before := v.result
	v.unvisited, v.reason, v.message = errors.Is(err, errUnread), "", ""
	if err != nil {
		v.reason, v.message = refusal.ReasonOf(err), err.Error()
	}
	v.mu.Lock()
	_, known := v.results[v.ref]
	if v.results[v.ref] = v.result; !wanted && err == nil {
		delete(v.results, v.ref)
	}
	v.mu.Unlock()
	if v.message != before.message && err != nil && v.reason != v1alpha1.ReasonPending {
		v.log.Info(v.message, "reason", v.reason, "direction", v.plan.Direction, "object", v.source.String())
	}
	if before.unvisited || v.message != before.message || known != wanted {
		v.wake()
	}
}

func (v *visit) place() writer.Store {
	return writer.Store{Mirror: v.shelf.mirror, Cluster: v.to.name}
}

func (v *visit) mark() (ownership.Mark, bool) {
	if v.existing == nil {
		return ownership.Mark{}, false
	}
	return v.writer.Installation.Owns(v.existing, v.plan.Sort())
}

func (v *visit) act(ctx context.Context, offers []offer) error {
	mark, ours := v.mark()
	if len(offers) == 0 {
		if v.source = (edge.Ref{GroupKind: v.ref.GroupKind, NamespacedName: mark.Source}); !ours {
			return nil
		}
		return v.prune(ctx, mark)
	}
	chosen := max(slices.IndexFunc(offers, func(o offer) bool { return ours && o.ref().NamespacedName == mark.Source }), 0)
	source := offers[chosen]
	v.source = source.ref()
	if err := v.write(ctx, source); err != nil {
		return err
	}
	if err := v.carryStatus(ctx, source); err != nil || len(offers) == 1 {
		return err
	}
	return refusal.New(v1alpha1.ReasonConflict, "%s and %s both become %s, and the first has it; change the conversions", v.source, offers[(chosen+1)%len(offers)].ref(), v.ref)
}

// carryStatus takes the status of the object on the edge to its twin upstream, whichever way the object went.
func (v *visit) carryStatus(ctx context.Context, source offer) error {
	if v.existing == nil {
		return nil
	}
	upstream, onEdge, there := source.Unstructured, v.existing, source.from
	if v.plan.Direction == v1alpha1.SyncUp {
		if upstream, onEdge, there = v.existing, source.Unstructured, v.shelf; !there.kind.HasStatus {
			return nil // It went with the rest.
		}
	}
	updated := v.plan.WithStatus(upstream, onEdge)
	if updated == nil || v.sentStatus == [2]string{onEdge.GetResourceVersion(), upstream.GetResourceVersion()} {
		return nil
	}
	if due := v.created.Add(headStart); v.plan.Direction == v1alpha1.SyncDown && time.Now().Before(due) {
		v.next = v.next.And(work.Next{At: due})
		return nil
	}
	var err error
	if there.kind.HasStatus {
		err = there.mirror.UpdateStatus(ctx, updated)
	} else if err = there.mirror.Update(ctx, updated); apierrors.IsForbidden(err) {
		err = nil // Without a status subresource, only an edge that has the whole mailbox may write a status.
	}
	switch {
	case apierrors.IsConflict(err):
		return change.ErrStale
	case err != nil:
		return fmt.Errorf("the status of %s cannot be written upstream: %w", v.source, err)
	}
	v.sentStatus = [2]string{onEdge.GetResourceVersion(), updated.GetResourceVersion()}
	return nil
}
