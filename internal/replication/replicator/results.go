package replicator

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
)

type slotKey struct {
	cluster string
	replication.Ref
}

// result is what came of one feed's claim to one slot.
type result struct {
	feed *replication.Feed
	// reason is empty until the slot has been visited.
	reason           v1alpha1.Reason
	message          string
	excused, unnamed bool
	written          time.Time
}

func (r result) isFor(feed *replication.Feed) bool {
	return r.feed.Owner == feed.Owner && r.feed.Ref == feed.Ref
}

// resultIndex holds the result of every claim.
type resultIndex struct {
	bySlot map[slotKey][]result
	// byOwner has each slot under its feed's source, and under the zero name.
	byOwner   map[ownership.Owner]map[types.NamespacedName]sets.Set[slotKey]
	byCluster map[string]sets.Set[slotKey]
}

func newResultIndex() resultIndex {
	return resultIndex{
		bySlot: map[slotKey][]result{}, byCluster: map[string]sets.Set[slotKey]{},
		byOwner: map[ownership.Owner]map[types.NamespacedName]sets.Set[slotKey]{},
	}
}

// expect notes a claim whose slot is about to be visited.
func (x resultIndex) expect(key slotKey, claim replication.Claim) {
	feed := claim.Feed
	if results := x.bySlot[key]; !slices.ContainsFunc(results, func(r result) bool { return r.isFor(feed) }) {
		x.set(key, append(slices.Clip(results), result{feed: feed, unnamed: claim.Unnamed}))
	}
}

func (x resultIndex) set(key slotKey, results []result) {
	for _, old := range x.bySlot[key] {
		bySource := x.byOwner[old.feed.Owner]
		remove(bySource, old.feed.Ref.NamespacedName, key)
		remove(bySource, types.NamespacedName{}, key)
		if len(bySource) == 0 {
			delete(x.byOwner, old.feed.Owner)
		}
	}
	for _, r := range results {
		if x.byOwner[r.feed.Owner] == nil {
			x.byOwner[r.feed.Owner] = map[types.NamespacedName]sets.Set[slotKey]{}
		}
		insert(x.byOwner[r.feed.Owner], r.feed.Ref.NamespacedName, key)
		insert(x.byOwner[r.feed.Owner], types.NamespacedName{}, key)
	}
	insert(x.byCluster, key.cluster, key)
	if x.bySlot[key] = results; len(results) == 0 {
		remove(x.byCluster, key.cluster, key)
		delete(x.bySlot, key)
	}
}

// record stores the results of a visit, and tells the users what is new.
func (l *lane) record(v *visit, claims []replication.Claim) {
	results := make([]result, 0, len(claims))
	for _, claim := range claims {
		r := result{feed: claim.Feed, reason: v1alpha1.ReasonReplicated, excused: claim.Excused, unnamed: claim.Unnamed}
		if claim.Err != nil {
			r.reason, r.message = refusal.ReasonOf(claim.Err), claim.Err.Error()
		} else if written := v.place.Get(v.slot.NamespacedName); written != nil {
			mark, _ := ownership.Read(written)
			r.written = mark.At.Time
		}
		results = append(results, r)
	}

	key := slotKey{l.name, v.slot.Ref}
	l.mu.Lock()
	if l.lanes[l.name] != l {
		l.mu.Unlock()
		return
	}
	before := l.results.bySlot[key]
	// A feed that came during the visit has queued another, and is still waiting for it.
	current := l.feeds.at(v.slot.Ref)
	for _, feed := range current {
		if slices.Contains(v.feeds, feed) || slices.ContainsFunc(results, func(r result) bool { return r.isFor(feed) }) {
			continue
		}
		if claim, wanted := feed.Claim(l.slot(v.slot.Ref)); wanted {
			results = append(results, result{feed: feed, unnamed: claim.Unnamed})
		}
	}
	if slices.ContainsFunc(results, func(r result) bool { return !slices.Contains(current, r.feed) }) {
		l.slots.Add(v.slot.Ref)
	}
	l.results.set(key, results)
	l.mu.Unlock()

	if slices.Equal(before, results) {
		return
	}
	for _, r := range results {
		known := slices.ContainsFunc(before, func(old result) bool { return old.isFor(r.feed) && old.message == r.message })
		if r.message != "" && !known && r.reason != v1alpha1.ReasonPending && r.feed.Err == nil {
			if r.unnamed {
				l.warn(r.feed.Rule, "", refusal.New(r.reason, "%s", r.message))
			} else {
				v.tell(r.feed.Rule, r.reason, !r.excused, r.message)
			}
		}
	}
	for _, r := range slices.Concat(before, results) {
		l.changed(r.feed.Owner)
	}
}
