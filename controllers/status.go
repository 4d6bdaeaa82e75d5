package controllers

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
)

const (
	// statusGap is the least time between two writes of one status.
	statusGap = time.Second
	// patience is how long a status waits for work in progress, before it shows that work as Pending.
	patience = 3 * time.Second
	// restFactor keeps a rule with thousands of outputs from spending more time on summing them up than on writing them.
	restFactor = 30
)

// reconciler writes the statuses of one kind.
type reconciler[T resource] struct {
	*Set
	name      string
	resources *mirror.Mirror
	kind      kind[T]
	// pacing maps a resource's key to its pace.
	pacing sync.Map
}

func (r *reconciler[T]) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	before, exists := r.resources.Get(req.NamespacedName).(T)
	if !exists {
		r.pacing.Delete(req)
		return reconcile.Result{}, nil
	}
	held, _ := r.pacing.LoadOrStore(req, &pace{})
	p, _ := held.(*pace)
	started := time.Now()
	if started.Before(p.rested) {
		return reconcile.Result{RequeueAfter: p.rested.Sub(started)}, nil
	}

	after := mirror.Clone(before)
	verdict := r.kind.report(after)
	p.rested = started.Add(min(restFactor*time.Since(started), statusGap))
	if verdict.unknown {
		return reconcile.Result{}, nil
	}
	changed := verdict.setOn(after)
	if wait := p.wait(verdict.busy, !equality.Semantic.DeepEqual(before, after)); wait != 0 || r.hub.Writer.DryRun {
		return reconcile.Result{RequeueAfter: max(wait, 0)}, nil
	}
	if err := r.client.Status().Update(ctx, after); apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return reconcile.Result{RequeueAfter: statusGap}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	if changed && verdict.announce {
		r.hub.Events.Record(events.Event{
			To: events.Ref(r.name, after), About: events.About(r.name, req.NamespacedName, after.GetResourceVersion()),
			Warning: verdict.reason != v1alpha1.ReasonSuspended, Reason: verdict.reason, Message: verdict.message,
		})
	}
	return reconcile.Result{}, nil
}

// pace is the timing of one resource's status.
type pace struct {
	written, busySince time.Time
	// rested is when the status may be worked out again.
	rested time.Time
}

// wait returns how long the status must wait: zero if it is written now, and less if there is nothing to write.
func (p *pace) wait(busy, differs bool) time.Duration {
	now := time.Now()
	if !busy {
		p.busySince = time.Time{}
	} else if p.busySince.IsZero() {
		p.busySince = now
	}
	if !differs {
		return -1
	}
	if wait := max(p.written.Add(statusGap).Sub(now), p.busySince.Add(patience).Sub(now)); wait > 0 {
		return wait
	}
	p.written = now
	return 0
}
