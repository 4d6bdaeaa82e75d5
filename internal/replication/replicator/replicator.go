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
	"kubeferry.dev/kubeferry/internal/fleet/hub"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

// workers is how many slots one lane settles at a time.
const workers = 12

// Replicator is safe for concurrent use.
type Replicator struct {
	hub      *hub.Hub
	dialects annotations.Set
	// registered indexes the cluster Secrets by their synchronizer, and by their source.
	registered *mirror.Index
	// marked indexes, for each kind and by name, what older tools may have left.
	marked  map[string]*mirror.Index
	loads   *work.Queue[load]
	tends   *work.Queue[string]
	sweeps  *work.Queue[string]
	changed func(ownership.Owner)
	running sync.WaitGroup

	readingsMu sync.Mutex
	readings   map[replication.Ref]annotated

	mu sync.RWMutex
	// declared are the rules as last seen. One becomes active together with its feeds.
	declared map[ownership.Owner]*replication.Rule
	active   map[ownership.Owner]*replication.Rule
	// roaming are the active rules that may reach other clusters.
	roaming sets.Set[ownership.Owner]
	// lastWill is the deletion policy of a deleted rule, which its copies may not have recorded yet.
	lastWill map[ownership.Owner]ownership.Deletion
	grants   map[ownership.Owner]replication.Grants
	granters map[replication.Ref]sets.Set[ownership.Owner]
	feeds    feedIndex
	members  map[string]*member
	aliases  map[string]sets.Set[string]
	lanes    map[string]*lane
	results  resultIndex
}

// New returns a Replicator, and subscribes it to the hub's mirrors and fleet. changed is called whenever a resource's status may differ.
func New(h *hub.Hub, dialects annotations.Set, changed func(ownership.Owner)) *Replicator {
	r := &Replicator{
		hub: h, dialects: dialects, changed: changed,
		loads: work.NewQueue[load](h.Clock), tends: work.NewQueue[string](h.Clock), sweeps: work.NewQueue[string](h.Clock),
		marked:   map[string]*mirror.Index{},
		readings: map[replication.Ref]annotated{},
		declared: map[ownership.Owner]*replication.Rule{},
		active:   map[ownership.Owner]*replication.Rule{},
		roaming:  sets.New[ownership.Owner](),
		lastWill: map[ownership.Owner]ownership.Deletion{},
		grants:   map[ownership.Owner]replication.Grants{},
		granters: map[replication.Ref]sets.Set[ownership.Owner]{},
		feeds:    newFeedIndex(),
		members:  map[string]*member{},
		aliases:  map[string]sets.Set[string]{},
		results:  newResultIndex(),
	}
	r.lanes = map[string]*lane{v1alpha1.InCluster: r.newHubLane()}
	r.registered = h.Secrets.AddIndex(func(obj client.Object) []string {
		if mark, ours := h.Installation.Owns(obj, v1alpha1.OutputCluster); ours {
			return []string{mark.Owner.String(), mark.Source.String()}
		}
		return nil
	})
	for kind, m := range h.Sources {
		r.marked[kind] = m.AddIndex(func(obj client.Object) []string {
			if dialects.Mentioned(obj) && obj.GetLabels()[v1alpha1.LabelInstallation] == "" {
				return []string{obj.GetName()}
			}
			return nil
		})
		m.OnChange(func(before, after client.Object) { r.sourceChanged(kind, before, after) })
		m.OnState(r.reloadAll)
	}
	h.Fleet.OnChange(func(key types.NamespacedName, name string) {
		r.tends.Add(name)
		if secret := h.Secrets.Get(key); secret != nil {
			r.sourceChanged(kube.Secret.Kind, nil, secret) // It may have been vouched for.
		}
	})
	return r
}

// Set declares a rule, or a new version of one.
func (r *Replicator) Set(rule *replication.Rule) {
	r.mu.Lock()
	r.declared[rule.Owner] = rule
	delete(r.lastWill, rule.Owner)
	r.mu.Unlock()
	r.loads.Add(load{owner: rule.Owner})
}

// Remove takes a rule away. rule is its last state.
func (r *Replicator) Remove(rule *replication.Rule) {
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
	// All rules are merged, and all names of each cluster known, before anything is written or pruned.
	for _, name := range r.hub.Fleet.Names() {
		if cluster, ok := r.hub.Fleet.Get(name); ok {
			described := r.describe(cluster)
			r.mu.Lock()
			r.update(name, described)
			r.mu.Unlock()
			r.tends.Add(name)
		}
	}
	r.tend(ctx, v1alpha1.InCluster)
	for _, owner := range append(r.owners(), r.annotatedOwners()...) {
		r.loads.Schedule(load{owner: owner}, r.load(ctx, load{owner: owner}))
	}
	r.mu.Lock()
	home := r.hubLane()
	home.queueAll()
	r.mu.Unlock()

	r.running.Go(func() { r.loads.Run(ctx, 1, r.load) })
	r.running.Go(func() { r.tends.Run(ctx, 1, r.tend) })
	r.running.Go(func() { r.sweeps.Run(ctx, 4, r.sweep) })
	r.running.Go(func() { home.run(ctx) })
	r.running.Wait()
	return nil
}

func (r *Replicator) owners() []ownership.Owner {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return sets.KeySet(r.declared).UnsortedList()
}

// hubLane returns the lane that is always there. The caller holds the lock.
func (r *Replicator) hubLane() *lane {
	return r.lanes[v1alpha1.InCluster]
}

func (r *Replicator) reloadAll() {
	for _, owner := range r.owners() {
		r.loads.Add(load{owner: owner})
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	for granter := range r.grants {
		r.changed(granter)
	}
}

func (r *Replicator) sourceChanged(kind string, before, after client.Object) {
	ref := replication.Ref{Kind: kind, NamespacedName: client.ObjectKeyFromObject(mirror.Either(before, after))}
	r.mu.RLock()
	defer r.mu.RUnlock()
	for owner := range r.feeds.readers[ref] {
		r.loads.Add(load{owner: owner, source: ref.NamespacedName})
	}
	for granter := range r.granters[ref] {
		r.changed(granter)
	}
	for _, obj := range []client.Object{before, after} {
		if obj == nil {
			continue
		}
		if annotations.All.Mentioned(obj) && obj.GetLabels()[v1alpha1.LabelOutput] != v1alpha1.OutputCopy {
			push, pull := annotations.Owners(ref)
			r.loads.Add(load{owner: push})
			r.loads.Add(load{owner: pull})
			r.regrant(ref)
		}
		if mark, ours := r.hub.Installation.Owns(obj, v1alpha1.OutputCluster); ours {
			r.loads.Add(load{owner: mark.Owner, source: ref.NamespacedName})
		}
	}
}

// source returns an object of the hub, or nil.
func (r *Replicator) source(ref replication.Ref) client.Object {
	return r.hub.Sources[ref.Kind].Get(ref.NamespacedName)
}

// markOf returns the mark on this installation's copy, or on a placeholder that it fills.
func (r *Replicator) markOf(obj client.Object) (ownership.Mark, bool) {
	return r.hub.Installation.Owns(obj, v1alpha1.OutputCopy, v1alpha1.OutputPlaceholder)
}
