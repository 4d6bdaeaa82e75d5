package replicator

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// copySelector is all that is watched in another cluster, so its other Secrets never reach the hub.
func (r *Replicator) copySelector() labels.Selector {
	return labels.SelectorFromSet(labels.Set{v1alpha1.LabelInstallation: string(r.hub.Installation), v1alpha1.LabelOutput: v1alpha1.OutputCopy})
}

// openLane returns nil if the connection gives no client. The caller holds the lock.
func (r *Replicator) openLane(ctx context.Context, m *member) *lane {
	remote, err := m.conn.Client()
	if err != nil {
		m.conn, m.err = nil, err
		return nil
	}
	l := r.newLane(m.Cluster, remote, m.namespaces)
	ctx, l.stop = context.WithCancel(ctx)
	l.conn = m.conn
	l.start = func(m *mirror.Mirror) {
		m.OnState(func() {
			// A broken watch is the first sign that a cluster has gone, or has been recreated.
			if err := m.Complete(metav1.NamespaceAll); refusal.Is(err, v1alpha1.ReasonFailed) && !apierrors.IsForbidden(err) {
				r.hub.Fleet.Recheck(l.name)
			}
		})
		r.running.Go(func() { m.Run(ctx) })
	}
	l.followNamespaces(mirror.New(remote, kube.Namespace, mirror.Options{}))
	l.start(l.namespaces)
	r.running.Go(func() { l.run(ctx) })
	r.lanes[l.name] = l
	return l
}

// watch adds the shelves that a remote lane lacks, and reports whether there were any. The caller holds the lock.
func (l *lane) watch(kinds sets.Set[string]) (added bool) {
	for kind := range kinds {
		if l.shelves[kind] != nil {
			continue
		}
		m := mirror.New(l.client, kube.Replicable[kind], mirror.Options{Selector: l.copySelector(), Narrow: true})
		m.OnState(func() {
			l.mu.RLock()
			defer l.mu.RUnlock()
			for _, namespace := range l.known {
				_ = m.Complete(namespace) // Has it watched, if the credential is limited.
			}
		})
		l.shelve(m)
		l.start(m)
		added = true
	}
	return added
}

// idle reports whether nothing is left that could come to need pruning. The caller holds the lock.
func (l *lane) idle() bool {
	unsettled := func(obj client.Object) bool {
		mark, ours := l.markOf(obj)
		// The copy of a rule that is not trusted goes when its grant does, retained or not.
		return ours && l.hub.Watches(mark.Owner.Namespace) && !l.isTwin(mark.Cluster()) && (!mark.Retain || !l.hub.Policy.Trusts(mark.Owner.Namespace))
	}
	for _, shelf := range l.shelves {
		if err := shelf.Complete(metav1.NamespaceAll); err != nil && !apierrors.IsForbidden(err) || !shelf.FirstListEnded() || slices.ContainsFunc(shelf.List(), unsettled) {
			return false
		}
	}
	return true
}

// closeLane leaves the cluster's copies as they are. The caller holds the lock.
func (r *Replicator) closeLane(l *lane, m *member) {
	l.stop()
	delete(r.lanes, l.name)
	for key := range r.results.byCluster[l.name] {
		for _, result := range r.results.bySlot[key] {
			r.changed(result.feed.Owner)
		}
		r.results.set(key, nil)
	}
	// What it kept under a second name for the same cluster is now that name's to keep.
	if m != nil {
		for _, alias := range r.aliasesOf(m) {
			if other := r.lanes[alias]; other != nil {
				other.queueAll()
			}
		}
	}
}

// aliasesOf returns the other names of a cluster. The caller holds the lock.
func (r *Replicator) aliasesOf(m *member) []string {
	names := sets.New[string]()
	for _, identity := range m.identities {
		names = names.Union(r.aliases[identity])
	}
	return sets.List(names.Delete(m.Name))
}

// RemoteMirrors returns the mirrors of other clusters, by cluster.
func (r *Replicator) RemoteMirrors() map[string][]*mirror.Mirror {
	r.mu.RLock()
	defer r.mu.RUnlock()
	mirrors := map[string][]*mirror.Mirror{}
	for name, l := range r.lanes {
		if name == v1alpha1.InCluster {
			continue
		}
		mirrors[name] = append(mirrors[name], l.namespaces)
		for _, shelf := range l.shelves {
			mirrors[name] = append(mirrors[name], shelf.Mirror)
		}
	}
	return mirrors
}
