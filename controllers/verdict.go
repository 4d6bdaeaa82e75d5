package controllers

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// verdict becomes a resource's Ready condition.
type verdict struct {
	ready   bool
	reason  v1alpha1.Reason
	message string

	// unknown says that the engine has not reached this generation yet. It wakes the resource when it has.
	unknown bool
	// busy says that work is in progress, which is worth a short wait.
	busy bool
	// announce asks for an Event, for what the engine has not told of itself.
	announce bool
}

// faulted is the verdict on a resource that does nothing at all.
func faulted(err error) verdict {
	return verdict{reason: refusal.ReasonOf(err), message: err.Error(), announce: true}
}

// setOn reports whether the condition changed.
func (v verdict) setOn(obj resource) bool {
	condition := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: obj.GetGeneration(),
		Reason: string(v.reason), Message: events.Clip(v.message, 2*events.MaxMessage),
	}
	if v.ready {
		condition.Status = metav1.ConditionTrue
	}
	obj.Observed().ObservedGeneration = obj.GetGeneration()
	return meta.SetStatusCondition(&obj.Observed().Conditions, condition)
}
