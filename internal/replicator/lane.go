package replicator

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/mirror"
	"kubeferry.dev/kubeferry/internal/refusal"
	"kubeferry.dev/kubeferry/internal/replica"
	"kubeferry.dev/kubeferry/internal/work"
)

// lane is the work in one cluster, through one connection.
type lane struct {
	*Replicator
	name   string
	client client.WithWatch
	slots  *work.Queue[replica.Ref]
	// namespaces is nil where they cannot be listed. known then names those that are worth trying.
	namespaces *mirror.Mirror

	// Guarded by the Replicator's lock.
	cluster replica.Cluster
	known   []string
	shelves map[string]*shelf
}

// shelf holds a cluster's objects of one kind.
type shelf struct {
	*mirror.Mirror
	// copies indexes this installation's by their owner, and by their owner and source.
	copies *mirror.Index
}

func (r *Replicator) newHubLane() *lane {
	l := &lane{
		Replicator: r, name: v1alpha1.InCluster, client: r.hub.Client, slots: work.NewQueue[replica.Ref](r.hub.Clock),
		cluster: replica.Cluster{Name: v1alpha1.InCluster, Hub: true}, known: r.hub.Judge.Watched, shelves: map[string]*shelf{},
	}
	if r.hub.Namespaces != nil {
		l.followNamespaces(r.hub.Namespaces)
	}
	for _, m := range r.sources {
		l.shelve(m)
	}
	return l
}

func (l *lane) run(ctx context.Context) {
	l.slots.Run(ctx, workers, l.settle)
}

func (l *lane) followNamespaces(m *mirror.Mirror) {
	l.namespaces = m
	m.OnChange(l.namespaceChanged)
	m.OnState(l.revisitAll)
}

// shelve takes on a mirror that is not running yet.
func (l *lane) shelve(m *mirror.Mirror) {
	kind := m.Kind().Kind
	l.shelves[kind] = &shelf{Mirror: m, copies: m.AddIndex(func(obj client.Object) []string {
		if mark, ours := l.hub.Installation.Owns(obj, v1alpha1.OutputCopy); ours {
			return []string{load{owner: mark.Owner}.String(), load{owner: mark.Owner, source: mark.Source}.String()}
		}
		return nil
	})}
	m.OnChange(func(before, after client.Object) {
		obj := mirror.Either(before, after)
		ref := replica.Ref{Kind: kind, NamespacedName: client.ObjectKeyFromObject(obj)}
		l.mu.RLock()
		claimed := len(l.results.bySlot[slotKey{l.name, ref}]) > 0
		l.mu.RUnlock()
		if claimed || l.installed(obj) || before != nil && l.installed(before) {
			l.slots.Add(ref)
		}
	})
	m.OnState(l.revisitAll)
}

func (l *lane) installed(obj client.Object) bool {
	return obj.GetLabels()[v1alpha1.LabelInstallation] == string(l.hub.Installation)
}

func (j load) String() string {
	return j.owner.String() + " " + j.source.String()
}

// expand queues the slots that a feed may want. The caller holds the lock.
func (l *lane) expand(feed *replica.Feed) {
	for _, target := range feed.Targets {
		if !target.Clusters.Matches(l.name, l.cluster.Labels) {
			continue
		}
		namespaces, complete := target.Namespaces.Names()
		if !complete {
			namespaces = append(namespaces, l.namespaceNames()...)
		}
		for _, namespace := range namespaces {
			l.offer(feed, slotRef(feed, target, namespace))
		}
	}
}

// offer queues a slot if the feed has a claim to it. The caller holds the lock.
func (l *lane) offer(feed *replica.Feed, ref replica.Ref) {
	if _, wanted := feed.Claim(l.slot(ref)); wanted {
		l.results.expect(slotKey{l.name, ref}, feed)
		l.slots.Add(ref)
	}
}

// revisit queues the slots that a rule has had to do with. The caller holds the lock.
func (l *lane) revisit(job load) {
	for key := range l.results.byOwner[job.owner][job.source] {
		if key.cluster == l.name {
			l.slots.Add(key.Ref)
		}
	}
	for kind, shelf := range l.shelves {
		for _, obj := range shelf.copies.Get(job.String()) {
			l.slots.Add(replica.Ref{Kind: kind, NamespacedName: client.ObjectKeyFromObject(obj)})
		}
	}
}

// revisitAll queues every slot that is wanted or filled.
func (l *lane) revisitAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lanes[l.name] != l {
		return
	}
	for owner, feeds := range l.feeds.byOwner {
		l.revisit(load{owner: owner})
		for _, feed := range feeds {
			l.expand(feed)
		}
		l.changed(owner)
	}
	for kind, shelf := range l.shelves {
		for _, obj := range shelf.List() {
			if l.installed(obj) {
				l.slots.Add(replica.Ref{Kind: kind, NamespacedName: client.ObjectKeyFromObject(obj)})
			}
		}
	}
}

func (l *lane) namespaceChanged(before, after client.Object) {
	if before != nil && after != nil && before.GetUID() == after.GetUID() && before.GetDeletionTimestamp().Equal(after.GetDeletionTimestamp()) &&
		maps.Equal(before.GetLabels(), after.GetLabels()) && maps.Equal(before.GetAnnotations(), after.GetAnnotations()) {
		return
	}
	namespace := mirror.Either(before, after).GetName()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lanes[l.name] != l {
		return
	}
	for key, feeds := range l.feeds.bySlot {
		if key.Namespace != "" && key.Namespace != namespace {
			continue
		}
		key.Namespace = namespace
		if len(l.results.bySlot[slotKey{l.name, key}]) > 0 {
			l.slots.Add(key)
		}
		for feed := range feeds {
			l.offer(feed, key)
		}
	}
	for kind, shelf := range l.shelves {
		for _, obj := range shelf.In(namespace) {
			if l.installed(obj) {
				l.slots.Add(replica.Ref{Kind: kind, NamespacedName: client.ObjectKeyFromObject(obj)})
			}
		}
	}
}

// namespaceErr says why the cluster's namespaces are not known.
func (l *lane) namespaceErr() error {
	if l.namespaces == nil {
		return refusal.New(v1alpha1.ReasonNotWatched, "a selector on the labels of namespaces is unusable under --watch-namespaces; list the names instead")
	}
	return l.namespaces.Complete("")
}

// namespaceNames returns the namespaces that a pattern is tried on. The caller holds the lock.
func (l *lane) namespaceNames() (names []string) {
	if l.namespaceErr() != nil {
		return l.known
	}
	for _, namespace := range l.namespaces.List() {
		names = append(names, namespace.GetName())
	}
	return names
}

// slot returns what is known of a slot. The caller holds the lock.
func (l *lane) slot(ref replica.Ref) replica.Slot {
	slot := replica.Slot{Cluster: l.cluster, Ref: ref, NamespaceErr: l.namespaceErr()}
	if slot.NamespaceErr == nil {
		slot.NamespaceObject, _ = l.namespaces.Get(types.NamespacedName{Name: ref.Namespace}).(*corev1.Namespace)
	}
	return slot
}
