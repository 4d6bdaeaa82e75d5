package agent

import (
	"cmp"
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/model/change"
)

// prune deletes an output that has no source, if edge.Plan.DecidePrune says so.
func (t *target) prune(ctx context.Context) error {
	input := edge.PruneInput{Output: t.existing, ConfigCurrent: t.configs.Err() == nil && t.generation.matches(t.latestConfig())}
	// Check that the caches are complete before reading from them. In the other order, a source could be missed while a list ends.
	for _, entry := range t.entries {
		if cache, err := entry.read(); err != nil {
			input.Unread = append(input.Unread, edge.UnreadEntry{Entry: entry.Entry, Served: cache.Mirror != nil})
		}
	}
	t.mu.Lock()
	input.SourceSeen = t.sourceSeen.Has(t.ref)
	t.mu.Unlock()
	for _, entry := range t.entriesFor[t.ref.GroupKind] {
		cache, seen := entry.Current(), edge.EntryState{Entry: entry.Entry}
		if cache.Mirror != nil {
			seen.SourceKind, seen.Namespaced = cache.Kind.GroupVersionKind, cache.Kind.Namespaced
			seen.LastSource = cache.Mirror.Get(t.mark.Source)
			seen.HasSource = len(cache.Index.Get(t.ref.String())) > 0
		}
		input.Entries = append(input.Entries, seen)
	}
	decision := t.plan.DecidePrune(t.planner(), input)
	if decision.Waits {
		t.next.At = time.Now().Add(recheckDelay)
	}
	_, err := t.writer.Apply(ctx, t.store(), decision.Change)
	return cmp.Or(err, decision.KeptBecause)
}

// evidenceReader returns the client with which the guard reads the config or a source again.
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
