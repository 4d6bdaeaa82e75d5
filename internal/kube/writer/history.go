package writer

import (
	"encoding/json"
	"hash/maphash"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

const (
	// freeRepeats is how often a write is repeated at once. Each further repeat waits twice as long as the one before.
	freeRepeats = 3
	firstPause  = time.Second
	maxPause    = time.Minute
	// settleTime is how long a write must last, beyond its pause, for the count of repeats to start again.
	settleTime = 10 * time.Second
	// forgetAfter is how long a write is remembered, unless the server rewrote it.
	forgetAfter = 10 * time.Minute
)

// history remembers the last write to each output, to end the two loops that repairing an output can start. If a mutating
// webhook rewrites what is sent, its result is accepted. If another controller keeps undoing a write, the repeats slow down.
// The zero history is ready, and is safe for concurrent use.
type history struct {
	mu    sync.Mutex
	last  map[change.Ref]lastWrite
	swept time.Time
}

// lastWrite holds digests instead of objects, so that no payload is kept.
type lastWrite struct {
	at time.Time
	intent
	// stored is the digest of what the server stored, and version is its resourceVersion.
	stored  uint64
	version string
	// rewritten says that what the server stored is known to differ from what was wanted.
	rewritten bool
	repeats   int
}

// intent identifies what a change is meant to achieve, so that a repeat of it can be recognized. It is zero
// unless the change writes an output's content, restores its ownership markers, or deletes it.
type intent struct {
	// wanted is a digest of the wanted output. revision identifies the versions of the rule and the source that it comes from.
	wanted   uint64
	revision string
}

func intentOf(c change.Change) intent {
	switch want := c.Want; {
	case c.Action == change.Delete, c.RestoresMarkers:
		return intent{wanted: digest(c.Action)}
	case want == nil:
		return intent{}
	default:
		return intent{digest(want.Object, want.SetOnce, want.Owner, want.Source, want.Deletion, want.Reads), want.Revision}
	}
}

// check reports whether c may be made now. It returns false with no error if c is not needed, because a webhook
// would rewrite it as it did the last time. It returns false with an error if c is a repeat that has to wait.
func (h *history) check(c change.Change, meant intent, now time.Time) (bool, error) {
	h.mu.Lock()
	last, known := h.last[c.Ref]
	h.mu.Unlock()
	if !known || meant == (intent{}) || !last.isRepeatedBy(c, meant) {
		return true, nil
	}
	sameUpdate := c.Want != nil && c.Existing != nil && meant.wanted == last.wanted && !c.ChangesMarkers()
	if sameUpdate && contentDigest(c.Existing, c) == last.stored {
		// The object is still what the server made of the same write, so a webhook has rewritten it, and would again.
		last.rewritten = true
		h.store(c.Ref, last)
		return false, nil
	}
	if due := last.at.Add(last.pause()); now.Before(due) {
		return false, &refusal.Error{Reason: v1alpha1.ReasonConflict, RetryAt: due, Message: c.Ref.String() + " " + undone(c) +
			", so kubeferry waits longer each time, up to a minute; find the other controller in the audit log, and stop it or change the rule"}
	}
	return true, nil
}

func undone(c change.Change) string {
	switch c.Action {
	case change.Create:
		return "is deleted, or loses its labels, each time that it is made"
	case change.Delete:
		return "is made again each time that it is deleted"
	default:
		return "is changed each time that it is repaired"
	}
}

// record remembers a change that has been made.
func (h *history) record(c change.Change, meant intent, now time.Time) {
	h.mu.Lock()
	last := h.last[c.Ref]
	if now.Sub(h.swept) > forgetAfter {
		maps.DeleteFunc(h.last, func(_ change.Ref, w lastWrite) bool { return !w.rewritten && now.Sub(w.at) > forgetAfter })
		h.swept = now
	}
	h.mu.Unlock()

	next := lastWrite{at: now, intent: meant}
	switch {
	case meant == intent{} && (c.Action != change.Mark || c.ChangesMarkers()):
		// The output is no longer wanted as it was, so the next write repeats nothing.
	case meant == intent{} && last.version != c.Existing.GetResourceVersion():
		// Someone else has edited the object since the last write. If its content were
		// recorded now, check would take their edit for a webhook's, and never repair it.
		return
	case meant == intent{}:
		next = last // c only follows up on the last write, for example to note that workloads were restarted.
	case !now.Before(last.at.Add(last.pause() + settleTime)):
		// The last write has lasted long enough for the count to start again.
	case last.isRepeatedBy(c, meant):
		next.repeats = last.repeats + 1
	case meant.revision != "" && meant.revision == last.revision:
		next.repeats = last.repeats // One repair may take several writes.
	}
	if c.Object != nil {
		next.stored, next.version = contentDigest(c.Object, c), c.Object.GetResourceVersion()
	}
	h.store(c.Ref, next)
}

func (h *history) store(ref change.Ref, w lastWrite) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.last == nil {
		h.last = map[change.Ref]lastWrite{}
	}
	h.last[ref] = w
}

// isRepeatedBy reports whether c repeats this write. It does if it wants the same result. It also
// does if someone else has changed or deleted the object, and the rule and the source are still the same.
func (w lastWrite) isRepeatedBy(c change.Change, meant intent) bool {
	changedByOthers := c.Existing == nil || c.Existing.GetResourceVersion() != w.version
	return meant.wanted == w.wanted || (changedByOthers && meant.revision != "" && meant.revision == w.revision)
}

// pause returns how long after this write it may be repeated.
func (w lastWrite) pause() time.Duration {
	if w.repeats < freeRepeats {
		return 0
	}
	return min(firstPause<<min(w.repeats-freeRepeats, 10), maxPause)
}

// contentDigest leaves out what changes without an edit: the version, the field managers, and a status that c does not write.
func contentDigest(obj change.Object, c change.Change) uint64 {
	obj = change.Clone(obj)
	obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	obj.SetResourceVersion("")
	obj.SetManagedFields(nil)
	if untyped, ok := obj.(*unstructured.Unstructured); ok && !c.WritesStatus() {
		delete(untyped.Object, "status")
	}
	return digest(obj)
}

var digestSeed = maphash.MakeSeed()

func digest(values ...any) uint64 {
	var hash maphash.Hash
	hash.SetSeed(digestSeed)
	_ = json.NewEncoder(&hash).Encode(values) //nolint:errchkjson // API objects always marshal.
	return hash.Sum64()
}
