package controllers

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/status"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// cooldownFactor times the time that a status took to compute must pass before it is computed again.
// Otherwise a rule with thousands of outputs would spend more time on summarizing them than on writing them.
const cooldownFactor = 30

// readiness is a resource's Ready condition, and how to publish it.
type readiness struct {
	ready   bool
	reason  v1alpha1.Reason
	message string

	// unknown means that the engine has not processed this generation yet. It calls Wake when it has.
	unknown bool
	// busy means that work is in progress, so the write may wait briefly for its result.
	busy bool
	// recordEvent asks for an Event, for a problem that the engine records none for.
	recordEvent bool
}

// failed is the readiness of a resource that err stops as a whole.
func failed(err error) readiness {
	return readiness{reason: refusal.ReasonOf(err), message: err.Error(), recordEvent: true}
}

// firstProblem returns the message of the first problem, with a count of the others.
func firstProblem(problems int32, message string) string {
	if problems > 1 {
		return fmt.Sprintf("%s (and %d more in the status)", message, problems-1)
	}
	return message
}

// statusReconciler writes the statuses of one kind.
type statusReconciler[T resource] struct {
	*Set
	kind      string
	resources *mirror.Mirror
	handler   handler[T]
	// timings maps a reconcile.Request to its *timing.
	timings sync.Map
}

// timing says when one resource's status may next be computed and written.
type timing struct {
	status.Pacer
	nextCompute time.Time
	// refused is the version of the resource whose last status, as written here, was NotAllowed.
	refused specVersion
}

type specVersion struct {
	uid        types.UID
	generation int64
}

func (r *statusReconciler[T]) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	current, exists := r.resources.Get(req.NamespacedName).(T)
	if !exists {
		r.timings.Delete(req)
		return reconcile.Result{}, nil
	}
	stored, _ := r.timings.LoadOrStore(req, &timing{})
	t, _ := stored.(*timing)
	started := time.Now()
	if started.Before(t.nextCompute) {
		return reconcile.Result{RequeueAfter: t.nextCompute.Sub(started)}, nil
	}

	updated := change.Clone(current)
	result := r.handler.fillStatus(updated)
	t.nextCompute = started.Add(min(cooldownFactor*time.Since(started), status.MinInterval))
	if result.unknown {
		return reconcile.Result{}, nil
	}
	var refused specVersion
	if result.reason == v1alpha1.ReasonNotAllowed {
		refused = specVersion{current.GetUID(), current.GetGeneration()}
		// Another operator, whose flags allow the resource, has replaced the refusal. Writing it again would have no end.
		if ready := meta.FindStatusCondition(current.Observed().Conditions, v1alpha1.ConditionReady); t.refused == refused && ready != nil && ready.Reason != string(result.reason) {
			return reconcile.Result{}, nil
		}
	}
	if held := r.hub.Limiter.Backlogs()[ownership.OwnerOf(r.kind, updated)]; held.Held > 0 && result.reason != v1alpha1.ReasonSuspended {
		if result.reason != v1alpha1.ReasonPending && !result.ready {
			held.Message = result.message + "; " + held.Message
		}
		result = readiness{reason: v1alpha1.ReasonDeletionHeld, message: held.Message, busy: result.busy}
	}
	conditionChanged := status.SetReady(updated.Observed(), updated.GetGeneration(), result.ready, result.reason, result.message)
	delay := t.Delay(time.Now(), status.MinInterval, result.busy)
	if r.hub.Writer.DryRun || equality.Semantic.DeepEqual(current, updated) {
		return reconcile.Result{}, nil
	} else if delay > 0 {
		return reconcile.Result{RequeueAfter: delay}, nil
	}

	t.RecordWrite(time.Now())
	if err := r.client.Status().Update(ctx, updated); apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return reconcile.Result{RequeueAfter: status.MinInterval}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	t.refused = refused
	if conditionChanged && result.recordEvent {
		r.hub.Events.Record(events.Event{
			To: events.Ref(r.kind, updated), About: events.About(r.kind, req.NamespacedName, updated.GetResourceVersion()),
			Warning: result.reason != v1alpha1.ReasonSuspended, Reason: result.reason, Message: result.message,
		})
	}
	return reconcile.Result{}, nil
}
