package status_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/status"
)

func TestPacer(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(ms int) time.Time { return start.Add(time.Duration(ms) * time.Millisecond) }

	t.Run("the first write is immediate, and the next waits for the interval", func(t *testing.T) {
		var p status.Pacer
		assert.Zero(t, p.Delay(at(0), time.Second, false))
		p.RecordWrite(at(0))
		assert.Equal(t, 600*time.Millisecond, p.Delay(at(400), time.Second, false))
		assert.Zero(t, p.Delay(at(1000), time.Second, false))
		assert.Equal(t, 29*time.Second, p.Delay(at(1000), 30*time.Second, false))
	})
	t.Run("work in progress delays a write for three seconds at most", func(t *testing.T) {
		var p status.Pacer
		assert.Equal(t, 3*time.Second, p.Delay(at(0), time.Second, true))
		assert.Equal(t, time.Second, p.Delay(at(2000), time.Second, true))
		assert.Zero(t, p.Delay(at(3000), time.Second, true))
	})
	t.Run("the delay ends with the work, and starts again with new work", func(t *testing.T) {
		var p status.Pacer
		assert.Positive(t, p.Delay(at(0), time.Second, true))
		assert.Zero(t, p.Delay(at(100), time.Second, false))
		assert.Equal(t, 3*time.Second, p.Delay(at(200), time.Second, true))
	})
}

func TestSetReady(t *testing.T) {
	// stored returns a status with a Ready condition and no other.
	stored := func(ready metav1.ConditionStatus, reason v1alpha1.Reason) *v1alpha1.Observed {
		return &v1alpha1.Observed{ObservedGeneration: 3, Conditions: []metav1.Condition{{
			Type: v1alpha1.ConditionReady, Status: ready, ObservedGeneration: 3, Reason: string(reason), Message: "why",
			LastTransitionTime: metav1.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC),
		}}}
	}

	t.Run("a status that is up to date stays as it is", func(t *testing.T) {
		for reason, ready := range map[v1alpha1.Reason]metav1.ConditionStatus{
			v1alpha1.ReasonRegistered: metav1.ConditionTrue,
			v1alpha1.ReasonSuspended:  metav1.ConditionFalse,
			v1alpha1.ReasonNotAllowed: metav1.ConditionFalse,
		} {
			observed := stored(ready, reason)
			assert.False(t, status.SetReady(observed, 3, ready == metav1.ConditionTrue, reason, "why"))
			assert.Equal(t, stored(ready, reason), observed)
		}
	})
	t.Run("an invalid spec gains Stalled once, after Ready, and loses it when it is corrected", func(t *testing.T) {
		observed := stored(metav1.ConditionFalse, v1alpha1.ReasonInvalidSpec)
		assert.False(t, status.SetReady(observed, 3, false, v1alpha1.ReasonInvalidSpec, "why"), "Ready has not changed")
		require.Len(t, observed.Conditions, 2)
		assert.Equal(t, stored(metav1.ConditionFalse, v1alpha1.ReasonInvalidSpec).Conditions[0], observed.Conditions[0])
		assert.Equal(t, v1alpha1.ConditionStalled, observed.Conditions[1].Type)
		assert.Equal(t, metav1.ConditionTrue, observed.Conditions[1].Status)

		stalled := observed.DeepCopy()
		status.SetReady(observed, 3, false, v1alpha1.ReasonInvalidSpec, "why")
		assert.Equal(t, stalled, observed)

		assert.True(t, status.SetReady(observed, 4, false, v1alpha1.ReasonPending, "why"))
		require.Len(t, observed.Conditions, 1)
		assert.Equal(t, v1alpha1.ConditionReady, observed.Conditions[0].Type)
	})
}
