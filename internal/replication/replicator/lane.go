package replicator

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/fleet"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/restart"
)

// lane is the work in one cluster, through one connection.
type lane struct {
	*Replicator
	name      string
	client    client.WithWatch
	slots     *work.Queue[replication.Ref]
	restarter *restart.Restarter
	// namespaces is nil under --watch-namespaces.
	namespaces *mirror.Mirror

	// These are nil for the hub, whose mirrors others run.
	conn  *fleet.Connection
	start func(*mirror.Mirror)
	stop  context.CancelFunc

	// Guarded by the Replicator's lock.
	cluster replication.Cluster
	// known names the namespaces that are worth trying, where they cannot be listed.
	known   []string
	shelves map[string]*shelf
}

// shelf holds a cluster's objects of one kind.
type shelf struct {
	*mirror.Mirror
	// copies indexes this installation's by their owner, by their source, and by both.
	copies *mirror.Index
}

func (r *Replicator) newLane(cluster replication.Cluster, c client.WithWatch, known []string) *lane {
	return &lane{
		Replicator: r, name: cluster.Name, client: c, slots: work.NewQueue[replication.Ref](r.hub.Clock),
		restarter: &restart.Restarter{Client: c, Namespaced: len(known) > 0},
		cluster:   cluster, known: known, shelves: map[string]*shelf{},
	}
}

func (r *Replicator) newHubLane() *lane {
	l := r.newLane(replication.Cluster{Name: v1alpha1.InCluster, Hub: true}, r.hub.Client, r.hub.WatchNamespaces)
	if r.hub.Namespaces != nil {
		l.followNamespaces(r.hub.Namespaces)
	}
	for _, m := range r.hub.Sources {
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
		if mark, ours := l.markOf(obj); ours {
			return []string{load{owner: mark.Owner}.String(), mark.Source.String(), load{owner: mark.Owner, source: mark.Source}.String()}
		}
		return nil
	})}
	m.OnChange(func(before, after client.Object) {
		obj := mirror.Either(before, after)
		ref := replication.Ref{Kind: kind, NamespacedName: client.ObjectKeyFromObject(obj)}
		l.mu.RLock()
		claimed := len(l.results.bySlot[slotKey{l.name, ref}]) > 0
		l.mu.RUnlock()
		if claimed || l.installed(obj) || before != nil && l.installed(before) {
			l.slots.Add(ref)
		}
	})
	m.OnState(l.revisitAll)
}

// installed cheaply reports whether obj may be one of this installation's copies.
func (l *lane) installed(obj client.Object) bool {
	labels := obj.GetLabels()
	return labels[v1alpha1.LabelInstallation] == string(l.hub.Installation) && labels[v1alpha1.LabelOutput] != v1alpha1.OutputCluster
}

func (l *lane) queueCopies(kind string, objects []client.Object) {
	for _, obj := range objects {
		if l.installed(obj) {
			l.slots.Add(replication.Ref{Kind: kind, NamespacedName: client.ObjectKeyFromObject(obj)})
		}
	}
}

func (j load) String() string {
	return j.owner.String() + " " + j.source.String()
}

// expand queues the slots that a feed may want. The caller holds the lock.
func (l *lane) expand(feed *replication.Feed) {
	for _, target := range feed.Targets {
		if !target.Reaches(l.cluster) {
			continue
		}
		namespaces, complete := target.NamespacesIn(l.cluster, feed.Ref).Names()
		if !complete {
			namespaces = append(namespaces, l.namespaceNames()...)
		}
		for _, namespace := range namespaces {
			l.offer(feed, slotRef(feed, target, namespace))
		}
	}
}

// offer queues a slot if the feed has a claim to it. The caller holds the lock.
func (l *lane) offer(feed *replication.Feed, ref replication.Ref) {
	if claim, wanted := feed.Claim(l.slot(ref)); wanted && l.shelves[ref.Kind] != nil {
		l.results.expect(slotKey{l.name, ref}, claim)
		l.slots.Add(ref)
	}
}

// revisit queues a rule's copies. The caller holds the lock.
func (l *lane) revisit(job load) {
	for kind, shelf := range l.shelves {
		l.queueCopies(kind, shelf.copies.Get(job.String()))
	}
}

func (l *lane) revisitAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lanes[l.name] == l {
		l.queueAll()
	}
}

// queueAll queues every slot that is wanted or filled. The caller holds the lock.
func (l *lane) queueAll() {
	for key := range l.results.byCluster[l.name] {
		l.slots.Add(key.Ref)
	}
	for owner, feeds := range l.feeds.byOwner {
		if l.active[owner].Reaches(l.cluster) {
			for _, feed := range feeds {
				l.expand(feed)
			}
			l.changed(owner)
		}
	}
	for kind, shelf := range l.shelves {
		l.queueCopies(kind, shelf.List())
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
		l.queueCopies(kind, shelf.In(namespace))
	}
	if l.conn == nil && len(l.dialects) > 0 {
		// A grant in annotations may go by the labels of the namespace that reads.
		for owner, source := range l.feeds.reads {
			if owner.Namespace == namespace && source.Namespace != namespace {
				l.loads.Add(load{owner: owner})
			}
		}
	}
}

// namespaceErr says why the cluster's namespaces are not known.
func (l *lane) namespaceErr() error {
	if l.namespaces == nil {
		return refusal.New(v1alpha1.ReasonNotWatched, "a selector on the labels of namespaces is unusable under --watch-namespaces; list the names instead")
	}
	err := l.namespaces.Complete("")
	if apierrors.IsForbidden(err) {
		return refusal.New(v1alpha1.ReasonNotWatched, "the credential of cluster %s may not list its namespaces; name each one exactly, or give it that right", l.name)
	}
	return err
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
func (l *lane) slot(ref replication.Ref) replication.Slot {
	slot := replication.Slot{Cluster: l.cluster, Ref: ref, NamespaceErr: l.namespaceErr()}
	if slot.NamespaceErr == nil {
		slot.NamespaceObject, _ = l.namespaces.Get(types.NamespacedName{Name: ref.Namespace}).(*corev1.Namespace)
	}
	return slot
}
