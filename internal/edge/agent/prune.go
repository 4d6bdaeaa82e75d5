package agent

import (
	"cmp"
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/model/change"
)

// prune handles an output that has no source. It collects what the caches show, and carries out what edge.Plan.DecidePrune decides.
func (t *target) prune(ctx context.Context) error {
	configCurrent := t.configs.Err() == nil && t.generation.matches(t.latestConfig())
	input := edge.PruneInput{Output: t.existing, ConfigCurrent: configCurrent}
	// First note which caches are incomplete, and only then look for the source in them. In the other order, a cache could finish
	// its list between the two steps, and seem to be complete without a source that it has just received.
	for _, entry := range t.entries {
		if cache, err := entry.read(); err != nil {
			served := cache.Mirror != nil // A cache gets its mirror once discovery has found the kind.
			input.Unread = append(input.Unread, edge.UnreadEntry{Entry: entry.Entry, Served: served})
		}
	}
	t.mu.Lock()
	input.SourceSeen = t.sourceSeen.Has(t.ref)
	t.mu.Unlock()
	for _, entry := range t.entriesFor[t.ref.GroupKind] {
		cache, state := entry.Current(), edge.EntryState{Entry: entry.Entry}
		if cache.Mirror != nil {
			state.SourceKind, state.Namespaced = cache.Kind.GroupVersionKind, cache.Kind.Namespaced
			state.LastSource = cache.Mirror.Get(t.mark.Source)
			state.HasSource = len(cache.Index.Get(t.ref.String())) > 0
		}
		input.Entries = append(input.Entries, state)
	}
	decision := t.plan.DecidePrune(t.planner(), input)
	if decision.Waits {
		t.next.At = time.Now().Add(recheckDelay)
	}
	_, err := t.writer.Apply(ctx, t.store(), decision.Change)
	return cmp.Or(err, decision.KeptBecause)
}

// evidenceReader returns the uncached client for the config or for a source. Just before a deletion, prune.Guard reads them again
// with it, to confirm what the caches showed.
func (s *syncer) evidenceReader(ref change.Ref) (client.Reader, error) {
	if ref == change.RuleRef(s.plan.Owner()) {
		return s.upstream.client, nil
	}
	for _, entry := range s.entries {
		if kind := entry.Current().Kind; kind.GroupVersionKind == ref.Kind {
			return kind.Client, nil
		}
	}
	return nil, change.ErrStale // The kind has stopped being served since the decision.
}
