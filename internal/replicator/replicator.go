// Package replicator keeps the copies that rules ask for.
//
// One queue turns rules and their sources into feeds. Each cluster then has a
// lane, with a queue and workers of its own, that settles one slot at a time. A
// change touches only the slots that it concerns, and a slow cluster only its own lane.
package replicator

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/hub"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/mirror"
	"kubeferry.dev/kubeferry/internal/ownership"
	"kubeferry.dev/kubeferry/internal/replica"
	"kubeferry.dev/kubeferry/internal/work"
)

// workers is how many slots one lane settles at a time.
const workers = 12

// Replicator is safe for concurrent use.
type Replicator struct {
	hub *hub.Hub
	// sources holds the hub's mirror of each kind that can be copied.
	sources map[string]*mirror.Mirror
	// registered indexes the cluster Secrets by their synchronizer.
	registered *mirror.Index
	loads      *work.Queue[load]
	changed    func(ownership.Owner)

	mu sync.RWMutex
	// declared are the rules as last seen. One becomes active together with its feeds.
	declared map[ownership.Owner]*replica.Rule
	active   map[ownership.Owner]*replica.Rule
	// lastWill is the deletion policy of a deleted rule, which its copies may not have recorded yet.
	lastWill map[ownership.Owner]ownership.Deletion
	feeds    feedIndex
	lanes    map[string]*lane
	results  resultIndex
}

// New returns a Replicator, and subscribes it to the hub's mirrors. changed is called whenever a rule's Report may differ.
func New(h *hub.Hub, changed func(ownership.Owner)) *Replicator {
	r := &Replicator{
		hub: h, changed: changed, loads: work.NewQueue[load](h.Clock),
		sources:  map[string]*mirror.Mirror{kube.Secret.Kind: h.Secrets},
		declared: map[ownership.Owner]*replica.Rule{},
		active:   map[ownership.Owner]*replica.Rule{},
		lastWill: map[ownership.Owner]ownership.Deletion{},
		feeds:    newFeedIndex(),
		results:  newResultIndex(),
	}
	r.lanes = map[string]*lane{v1alpha1.InCluster: r.newHubLane()}
	r.registered = h.Secrets.AddIndex(func(obj client.Object) []string {
		if mark, ours := h.Installation.Owns(obj, v1alpha1.OutputCluster); ours {
			return []string{mark.Owner.String()}
		}
		return nil
	})
	for kind, m := range r.sources {
		m.OnChange(func(before, after client.Object) { r.sourceChanged(kind, before, after) })
		m.OnState(r.reloadAll)
	}
	h.Fleet.OnChange(func(key types.NamespacedName, _ string) {
		if secret := h.Secrets.Get(key); secret != nil {
			r.sourceChanged(kube.Secret.Kind, nil, secret) // It may have been vouched for.
		}
	})
	return r
}

// Set declares a rule, or a new version of one.
func (r *Replicator) Set(rule *replica.Rule) {
	r.mu.Lock()
	r.declared[rule.Owner] = rule
	delete(r.lastWill, rule.Owner)
	r.mu.Unlock()
	r.loads.Add(load{owner: rule.Owner})
}

// Remove takes a rule away. rule is its last state.
func (r *Replicator) Remove(rule *replica.Rule) {
	r.mu.Lock()
	delete(r.declared, rule.Owner)
	if len(r.results.byOwner[rule.Owner]) > 0 || rule.Deletion.Retain {
		r.lastWill[rule.Owner] = rule.Deletion
	}
	r.mu.Unlock()
	r.loads.Add(load{owner: rule.Owner})
}

// Start works until ctx ends. Every rule must have been Set, and the mirrors must have settled.
func (r *Replicator) Start(ctx context.Context) error {
	// All rules are merged before anything is written or pruned.
	for _, owner := range r.owners() {
		r.loads.Schedule(load{owner: owner}, r.load(ctx, load{owner: owner}))
	}
	var running sync.WaitGroup
	running.Go(func() { r.loads.Run(ctx, 1, r.load) })
	running.Go(func() { r.lane(v1alpha1.InCluster).run(ctx) })
	running.Wait()
	return nil
}

func (r *Replicator) owners() []ownership.Owner {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return sets.KeySet(r.declared).UnsortedList()
}

func (r *Replicator) lane(cluster string) *lane {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.lanes[cluster]
}

func (r *Replicator) reloadAll() {
	for _, owner := range r.owners() {
		r.loads.Add(load{owner: owner})
	}
}

func (r *Replicator) sourceChanged(kind string, before, after client.Object) {
	ref := replica.Ref{Kind: kind, NamespacedName: client.ObjectKeyFromObject(mirror.Either(before, after))}
	r.mu.RLock()
	defer r.mu.RUnlock()
	for owner := range r.feeds.readers[ref] {
		r.loads.Add(load{owner: owner, source: ref.NamespacedName})
	}
	for _, obj := range []client.Object{before, after} {
		if obj == nil {
			continue
		}
		if mark, ours := r.hub.Installation.Owns(obj, v1alpha1.OutputCluster); ours {
			r.loads.Add(load{owner: mark.Owner, source: ref.NamespacedName})
		}
	}
}

func (r *Replicator) source(kind string, key types.NamespacedName) client.Object {
	return r.sources[kind].Get(key)
}
