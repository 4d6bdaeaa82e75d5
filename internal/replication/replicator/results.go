package replicator

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/writer"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
)

type destinationKey struct {
	cluster string
	replication.Ref
}

// result is what came of one source's claim to one destination.
type result struct {
	source *replication.Source
	// reason is empty until the destination has been reconciled.
	reason  v1alpha1.Reason
	message string
	// warned says that the claim's Warning has been recorded as an Event.
	warned bool
	// optional says that a failure does not keep the rule from being Ready.
	// hidden says that the rule's author must not learn the destination's namespace and cluster.
	optional, hidden bool
	// written is when the copy was last written.
	written time.Time
}

func (r result) isFor(source *replication.Source) bool {
	return r.source.Owner == source.Owner && r.source.Ref == source.Ref
}

// resultIndex holds the result of every claim that a status lists.
type resultIndex struct {
	byDestination map[destinationKey][]result
	// byRuleSource has each destination twice: under its rule and source, and under its rule alone.
	byRuleSource map[ruleSource]sets.Set[destinationKey]
	byCluster    map[string]sets.Set[destinationKey]
}

func newResultIndex() resultIndex {
	return resultIndex{
		byDestination: map[destinationKey][]result{}, byCluster: map[string]sets.Set[destinationKey]{},
		byRuleSource: map[ruleSource]sets.Set[destinationKey]{},
	}
}

// expect notes a claim whose destination is about to be reconciled.
func (x resultIndex) expect(key destinationKey, source *replication.Source) {
	if results := x.byDestination[key]; !slices.ContainsFunc(results, func(r result) bool { return r.isFor(source) }) {
		x.set(key, append(slices.Clip(results), result{source: source}))
	}
}

func (x resultIndex) set(key destinationKey, results []result) {
	for _, old := range x.byDestination[key] {
		remove(x.byRuleSource, ruleSource{owner: old.source.Owner, source: old.source.Ref.NamespacedName}, key)
		remove(x.byRuleSource, ruleSource{owner: old.source.Owner}, key)
	}
	for _, r := range results {
		insert(x.byRuleSource, ruleSource{owner: r.source.Owner, source: r.source.Ref.NamespacedName}, key)
		insert(x.byRuleSource, ruleSource{owner: r.source.Owner}, key)
	}
	insert(x.byCluster, key.cluster, key)
	x.byDestination[key] = results
	if len(results) == 0 {
		remove(x.byCluster, key.cluster, key)
		delete(x.byDestination, key)
	}
}

// record stores the results of reconciling a destination.
func (w *clusterWorker) record(in replication.Input, store writer.Store, claims []replication.Claim) {
	ref := in.Destination.Ref
	results := make([]result, 0, len(claims))
	for _, claim := range claims {
		r := result{source: claim.Source, reason: v1alpha1.ReasonReplicated, optional: claim.Optional, hidden: claim.Hidden, warned: claim.Warning != nil}
		if claim.Err != nil {
			r.reason, r.message = refusal.ReasonOf(claim.Err), claim.Err.Error()
		} else if written := store.Get(ref.NamespacedName); written != nil {
			mark, _ := ownership.Read(written)
			r.written = mark.At.Time
		}
		results = append(results, r)
	}

	key := destinationKey{w.name, ref}
	w.mu.Lock()
	if w.closed() {
		w.mu.Unlock()
		return
	}
	before := w.results.byDestination[key]
	// The lock was not held during the reconcile, so the sources may have changed. One that was loaded
	// meanwhile has queued the destination again. Give it an empty result, which shows as Pending.
	current := w.sources.at(ref)
	for _, source := range current {
		if slices.Contains(in.Sources, source) || slices.ContainsFunc(results, func(r result) bool { return r.isFor(source) }) {
			continue
		}
		if source.HasListedClaim(w.destination(ref)) {
			results = append(results, result{source: source})
		}
	}
	// If a source was replaced meanwhile, its result is out of date, so reconcile again.
	if slices.ContainsFunc(results, func(r result) bool { return !slices.Contains(current, r.source) }) {
		w.queue.Add(ref)
	}
	w.results.set(key, results)
	w.mu.Unlock()

	if !slices.Equal(before, results) {
		w.announceResults(ref, claims, before, results)
	}
}

// announceResults records an Event for each problem that is new at a destination, and has the statuses updated.
func (w *clusterWorker) announceResults(ref replication.Ref, claims []replication.Claim, before, results []result) {
	for _, claim := range claims {
		if claim.Warning != nil && !slices.ContainsFunc(before, func(old result) bool { return old.isFor(claim.Source) && old.warned }) {
			w.event(claim.Source.Rule, ref, refusal.ReasonOf(claim.Warning), warningEvent, claim.Warning.Error())
		}
	}
	for _, r := range results {
		known := slices.ContainsFunc(before, func(old result) bool { return old.isFor(r.source) && old.message == r.message })
		isProblem := r.message != "" && r.reason != v1alpha1.ReasonPending
		// A problem with the source has had one Event already, for all of its copies.
		if isProblem && !known && r.source.Err == nil {
			if r.hidden {
				w.warn(r.source.Rule, "", refusal.New(r.reason, "%s", r.message))
			} else {
				isWarning := !r.optional
				w.event(r.source.Rule, ref, r.reason, isWarning, r.message)
			}
		}
	}
	for _, r := range slices.Concat(before, results) {
		w.changed(r.source.Owner)
	}
}
