package agent

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

const (
	// minRepairInterval limits how often the agent undoes the same change, in case another controller keeps making it.
	minRepairInterval = time.Second
	// shortLifetime is how soon after its creation an output must be deleted for the next creation to be delayed.
	shortLifetime = 10 * time.Second
	// A kind that is applied last waits until all others have been idle for idlePeriod, but no longer than maxIdleWait.
	idlePeriod  = 500 * time.Millisecond
	maxIdleWait = 15 * time.Second
)

// writeHistory holds what is needed to delay or skip the next write to a target.
type writeHistory struct {
	waitingSince, createdAt, repairedAt time.Time
	// createBackoff grows while something deletes the output as soon as it is created.
	createBackoff time.Duration
	// mutated is the result of the last write, if the server or a webhook changed what was sent. mutatedDigest is the digest of what was sent.
	mutated       *unstructured.Unstructured
	mutatedDigest string
}

// mayWrite reports whether want may be written now. If it must wait, mayWrite schedules the next reconcile.
func (t *target) mayWrite(want change.Output) (bool, error) {
	if due := t.createdAt.Add(t.createBackoff); t.existing == nil && t.createBackoff >= minRepairInterval && time.Now().Before(due) {
		t.next.At = due
		return false, refusal.New(v1alpha1.ReasonConflict,
			"%s is deleted in cluster %s each time that it is made; sync what it depends on, such as a token's ServiceAccount, or take it out", t.ref, t.to.name)
	}
	switch isRepair := t.existing != nil && t.mark.Digest == want.Digest; {
	case isRepair && t.mutatedDigest == want.Digest && equality.Semantic.DeepEqual(syncedFields(t.mutated), syncedFields(t.existing)):
		return false, nil // The server would change it in the same way again.
	case isRepair && time.Since(t.repairedAt) < minRepairInterval && !contains(t.existing, want):
		t.next.At = t.repairedAt.Add(minRepairInterval)
		return false, nil
	case isRepair || !edge.AppliedLast(t.ref.GroupKind):
		return true, nil
	}
	if t.waitingSince.IsZero() {
		t.waitingSince = time.Now()
	}
	if time.Since(t.waitingSince) < maxIdleWait && !t.otherKindsIdle() {
		t.next.At = time.Now().Add(idlePeriod / 5)
		return false, refusal.New(v1alpha1.ReasonPending, "%s is applied last, since it could block the objects that it depends on", t.ref)
	}
	return true, nil
}

// recordWrite updates the history after want has been written.
func (t *target) recordWrite(want change.Output, written change.Change) {
	stored, _ := written.Object.(*unstructured.Unstructured)
	if !t.ours {
		if time.Since(t.createdAt) > t.createBackoff+shortLifetime {
			t.createBackoff = 0
		} else {
			t.createBackoff = min(max(2*t.createBackoff, minRepairInterval/4), time.Minute)
		}
		t.createdAt = time.Now()
	}
	if t.mark.Digest == want.Digest {
		t.repairedAt = time.Now()
	}
	t.existing, t.waitingSince, t.mutated, t.mutatedDigest = stored, time.Time{}, nil, ""
	if !contains(stored, want) {
		t.mutated, t.mutatedDigest = stored, want.Digest
	}
	if !edge.AppliedLast(t.ref.GroupKind) {
		t.mu.Lock()
		t.lastActivity = time.Now()
		t.mu.Unlock()
	}
}

// otherKindsIdle reports whether every target, except those that are applied last, has been written or has failed.
func (s *syncer) otherKindsIdle() bool {
	for _, cache := range s.caches() {
		if refusal.Is(cache.err(), v1alpha1.ReasonPending) {
			return false
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for ref, state := range s.states {
		if !edge.AppliedLast(ref.GroupKind) && (state.inProgress || state.reason == v1alpha1.ReasonPending) {
			return false
		}
	}
	return time.Since(s.lastActivity) >= idlePeriod
}

// contains reports whether obj has all the content, labels and annotations of an output.
func contains(obj *unstructured.Unstructured, output change.Output) bool {
	want, _ := output.Object.(*unstructured.Unstructured)
	hasAll := func(have, want labels.Set) bool { return labels.SelectorFromValidatedSet(want).Matches(have) }
	return change.Holds(obj, want) && hasAll(obj.GetLabels(), want.GetLabels()) && hasAll(obj.GetAnnotations(), want.GetAnnotations())
}

// syncedFields returns obj without its status, and without any metadata but labels and annotations.
func syncedFields(obj *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(obj.Object)
	delete(fields, "status")
	fields["metadata"] = []map[string]string{obj.GetLabels(), obj.GetAnnotations()}
	return fields
}
