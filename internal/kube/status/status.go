// Package status holds what the operator and the edge agent share in writing a status: how often, and the conditions.
package status

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/events"
)

const (
	// Debounce is how long to wait after a change before computing the status, so that a burst of changes causes one write.
	Debounce = 50 * time.Millisecond
	// MinInterval is the shortest time between two writes of a status that has changed.
	MinInterval = time.Second
	// maxBusyDelay is how long a status waits for work in progress to end, before it shows that work as Pending.
	maxBusyDelay = 3 * time.Second
)

// Pacer limits how often one object's status is written. The zero value is ready to use, by one goroutine at a time.
type Pacer struct {
	lastWrite, busySince time.Time
}

// Delay returns how long the next write must wait, or zero. A write waits until interval has passed since the last one,
// and for a few seconds while work is in progress. Call it each time that the status is computed, so that it sees the work end.
func (p *Pacer) Delay(now time.Time, interval time.Duration, busy bool) time.Duration {
	if !busy {
		p.busySince = time.Time{}
	} else if p.busySince.IsZero() {
		p.busySince = now
	}
	return max(p.lastWrite.Add(interval).Sub(now), p.busySince.Add(maxBusyDelay).Sub(now), 0)
}

// RecordWrite notes that the status was written at a time.
func (p *Pacer) RecordWrite(at time.Time) { p.lastWrite = at }

// SetReady sets the Ready condition, the Stalled condition that follows from it, and the observed generation.
// It reports whether Ready changed.
func SetReady(status *v1alpha1.Observed, generation int64, ready bool, reason v1alpha1.Reason, message string) bool {
	condition := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: generation,
		Reason: string(reason), Message: events.Clip(message, 2*events.MaxMessage),
	}
	if ready {
		condition.Status = metav1.ConditionTrue
	}
	status.ObservedGeneration = generation
	changed := meta.SetStatusCondition(&status.Conditions, condition)

	// Any other problem may end without an edit, such as when a grant or a source is applied a moment later.
	if reason == v1alpha1.ReasonInvalidSpec {
		condition.Type, condition.Status = v1alpha1.ConditionStalled, metav1.ConditionTrue
		meta.SetStatusCondition(&status.Conditions, condition)
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionStalled)
	}
	return changed
}
