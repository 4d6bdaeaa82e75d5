package agent

import (
	"time"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// Webhook configurations and APIServices are applied last, because they could block the creation of the objects that serve them.
// They wait until all other kinds have been idle for idlePeriod, but no longer than maxIdleWait.
const (
	idlePeriod  = 500 * time.Millisecond
	maxIdleWait = time.Minute
)

// waitForOtherKinds returns a Pending refusal while new content of a kind that is applied last must wait.
func (t *target) waitForOtherKinds() error {
	if !edge.AppliedLast(t.ref.GroupKind) {
		return nil
	}
	if t.waitingSince.IsZero() {
		t.waitingSince = time.Now()
	}
	if time.Since(t.waitingSince) < maxIdleWait && !t.otherKindsIdle() {
		t.next.At = time.Now().Add(idlePeriod / 5) // Nothing signals idleness, so poll for it.
		return refusal.New(v1alpha1.ReasonPending, "%s is applied last, since it could block the objects that it depends on", t.ref)
	}
	return nil
}

// recordActivity makes the kinds that are applied last wait, unless target is one of them. The caller holds the lock.
func (s *syncer) recordActivity(target edge.Ref) {
	if !edge.AppliedLast(target.GroupKind) {
		s.lastActivity = time.Now()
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
