package agent

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/model/change"
)

// prune deletes an output that has no source, if edge.Plan.DecidePrune says so.
func (t *target) prune(ctx context.Context) error {
	input := edge.PruneInput{Output: t.existing, ConfigCurrent: t.configs.Err() == nil && t.generation.matches(t.latestConfig())}
	for _, entry := range t.entriesFor[t.ref.GroupKind] {
		// Read the objects after the error, so that they are no older than the answer that the cache is complete.
		cache, err := entry.read()
		seen := edge.EntryState{Entry: entry.Entry, Complete: err == nil}
		if cache.Mirror != nil {
			seen.SourceKind, seen.Namespaced = cache.Kind.GroupVersionKind, cache.Kind.Namespaced
			seen.LastSource = cache.Mirror.Get(t.mark.Source)
			seen.HasSource = len(cache.Index.Get(t.ref.String())) > 0
		}
		input.Entries = append(input.Entries, seen)
	}
	decision := t.plan.DecidePrune(t.planner(), input)
	if decision.WaitsForConfig {
		t.next.At = time.Now().Add(recheckDelay)
	}
	return t.apply(ctx, decision.Change)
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
