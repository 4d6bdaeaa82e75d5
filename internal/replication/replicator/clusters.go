package replicator

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/fleet"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
)

const (
	// searchDelay lets the work that users wait for go first, when many clusters connect at once.
	searchDelay = 2 * time.Second
	// idleCheck is how often a worker that no rule uses is asked whether it has finished pruning.
	idleCheck = 2 * time.Second
)

// member is a cluster of the fleet, whether or not it has a worker.
type member struct {
	replication.Cluster
	// identities has the cluster's server and its kube-system UID. Two names that share one are the same cluster.
	identities []string
	// namespaces are those that the cluster Secret limits Argo CD to, if any.
	namespaces []string
	conn       *fleet.Connection
	// err is why there is no connection.
	err error

	// searched says that searchForCopies has run for this connection. foundKinds has the kinds
	// of which it found copies, until reconcileCluster has handed them to a worker.
	searched   bool
	foundKinds sets.Set[string]
	// forbiddenKinds has the kinds that the credential may not list cluster-wide, so that the search may have missed copies.
	forbiddenKinds sets.Set[string]
}

// describe returns what the replicator needs to know of a cluster of the fleet.
func (r *Replicator) describe(c fleet.Cluster) *member {
	m := &member{Cluster: replication.ClusterOf(c.Cluster, c.Record, c.Secret), namespaces: c.Namespaces, conn: c.Connection}
	uid := cmp.Or(c.UID, c.Record.UID)
	m.identities, m.UID = identities(string(uid), c.Server), uid
	home, _ := r.hub.Fleet.Get(v1alpha1.InCluster)
	m.Hub = c.Connection == home.Connection || sets.New(m.identities...).HasAny(identities(string(home.UID), home.Server)...)

	switch {
	case m.conn != nil: // It is connected.
	case c.Probed:
		m.err = refusal.New(v1alpha1.ReasonUnreachable, "cluster %s is not reachable: %v; its copies stay as they are", m.Name, c.Err)
	default:
		m.err = refusal.New(v1alpha1.ReasonPending, "cluster %s is being connected to", m.Name)
	}
	return m
}

func identities(uid, server string) []string {
	if uid == "" {
		return []string{cluster.CanonicalServer(server)}
	}
	return []string{cluster.CanonicalServer(server), uid}
}

// reconcileCluster starts or stops a cluster's worker. A cluster has one while it is connected, and either it accepts a rule
// that selects it, or it holds copies that may need pruning. It is never called twice at once, and never waits for a cluster.
func (r *Replicator) reconcileCluster(ctx context.Context, name string) work.Next {
	var after *member
	if cluster, ok := r.hub.Fleet.Get(name); ok {
		after = r.describe(cluster)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.setMember(name, after)
	joinedOrLeft := before == nil || after == nil
	changed := joinedOrLeft || !reflect.DeepEqual(before.Cluster, after.Cluster) || !slices.Equal(before.namespaces, after.namespaces)
	wantedKinds, selected := r.notifyRules(before, after, changed)

	w := r.workers[name]
	if name == v1alpha1.InCluster {
		// The hub's worker always runs.
		w.cluster = after.Cluster
		if changed {
			w.queueAll()
		}
		return work.Next{}
	}
	if w != nil && w.shouldClose(after, wantedKinds) {
		r.closeWorker(w, before)
		w = nil
	}
	if selected {
		// Have the fleet connect, even if the cluster refuses the rule: it may hold copies from when it did not.
		r.hub.Fleet.Demand(name)
	}
	if after == nil || after.conn == nil {
		return work.Next{}
	}
	if !after.searched {
		r.searchQueue.Schedule(name, work.Next{At: r.hub.Clock.Now().Add(searchDelay)})
	}

	// Watch the kinds that rules want there, and those of which the cluster already holds copies.
	needed := wantedKinds.Union(after.foundKinds)
	after.foundKinds = nil
	if w == nil && needed.Len() > 0 {
		w = r.openWorker(ctx, after)
	}
	if w == nil {
		return work.Next{}
	}
	w.cluster, w.knownNamespaces = after.Cluster, after.namespaces
	if w.watchKinds(needed) || changed {
		w.queueAll()
	}
	if wantedKinds.Len() == 0 {
		// The worker is only pruning. Look again soon, to stop it when it has finished.
		return work.Next{At: r.hub.Clock.Now().Add(idleCheck)}
	}
	return work.Next{}
}

// shouldClose reports whether the worker's cluster m has left the fleet, has another connection, or has
// no work left. wanted has the kinds that rules want there. The caller holds the lock.
func (w *clusterWorker) shouldClose(m *member, wanted sets.Set[string]) bool {
	if m == nil || m.conn != w.conn {
		return true
	}
	// A destination that still has a result may be in the middle of a write, whose copy would then have to be removed.
	mayBeWriting := w.results.byCluster[w.name].Len() > 0
	return !mayBeWriting && wanted.Len() == 0 && m.foundKinds.Len() == 0 && w.idle()
}

// setMember stores what is known of a cluster, or forgets it if after is nil. It returns what was known before. The caller holds the lock.
func (r *Replicator) setMember(name string, after *member) *member {
	before := r.members[name]
	delete(r.members, name)
	if before != nil {
		for _, identity := range before.identities {
			remove(r.namesByIdentity, identity, name)
		}
	}
	if after == nil {
		return before
	}
	r.members[name] = after
	for _, identity := range after.identities {
		insert(r.namesByIdentity, identity, name)
	}
	if before != nil && before.conn == after.conn {
		after.searched, after.foundKinds, after.forbiddenKinds = before.searched, before.foundKinds, before.forbiddenKinds
	}
	return before
}

// notifyRules has the status updated of each rule that a change to a cluster concerns. It returns the kinds that rules
// need watched in that cluster, and whether any rule selects it, even one that it refuses.
//
// before is nil if the cluster has just joined the fleet, and after is nil if it has left.
// changed says that it has joined or left, or that its metadata differs. The caller holds the lock.
func (r *Replicator) notifyRules(before, after *member, changed bool) (kinds sets.Set[string], selected bool) {
	kinds = sets.New[string]()
	errChanged := before == nil || after == nil || !reflect.DeepEqual(before.err, after.err)
	differs := changed || errChanged || before.conn != after.conn
	if before == nil || after == nil {
		for owner := range r.remoteRules {
			r.changed(owner) // Its status may list the cluster as unknown.
		}
	}
	for owner := range r.remoteRules {
		rule := r.active[owner]
		wanted := after != nil && rule.Reaches(after.Cluster)
		selected = selected || wanted
		if wanted && r.needsWatch(rule, after) {
			kinds.Insert(rule.Source.Kind)
		}
		if !differs {
			continue
		}
		if wantedBefore := before != nil && rule.Reaches(before.Cluster); wanted || wantedBefore {
			r.changed(owner)
			r.queueSelectorCheck(owner)
		}
		if wanted {
			r.warnOfCluster(rule, before, after)
		}
	}
	return kinds, selected
}

// needsWatch reports whether a cluster that a rule selects must be watched for it. One that refuses
// the rule is watched only if searchForCopies could not tell whether the rule has left copies there.
func (r *Replicator) needsWatch(rule *replication.Rule, m *member) bool {
	return rule.MayWriteTo(m.Cluster, r.hub.Policy) == nil || m.forbiddenKinds.Has(rule.Source.Kind)
}

// warnOfCluster records a Warning if a cluster that a rule selects has started to refuse it, or has become unreachable. before may be nil.
func (r *Replicator) warnOfCluster(rule *replication.Rule, before, after *member) {
	err := r.clusterErr(rule, after)
	isNew := before == nil || !reflect.DeepEqual(err, r.clusterErr(rule, before))
	if err != nil && isNew && !refusal.Is(err, v1alpha1.ReasonPending) && r.mayNameInStatus(rule, after.Cluster) {
		r.warn(rule, after.Name, err)
	}
}

// clusterErr returns why a rule can write nothing to a cluster: the cluster refuses it, or is not connected.
func (r *Replicator) clusterErr(rule *replication.Rule, m *member) error {
	return cmp.Or(rule.MayWriteTo(m.Cluster, r.hub.Policy), m.err)
}

// updateRemoteRules notes which rules reach beyond the hub, after one has changed. The caller holds the lock.
func (r *Replicator) updateRemoteRules(owner ownership.Owner, rule *replication.Rule) {
	if r.remoteRules.Has(owner) {
		// The rule's previous version may have been the only reason for some of the workers.
		for name := range r.workers {
			r.clusterQueue.Add(name)
		}
	}
	r.remoteRules.Delete(owner)
	if rule == nil || rule.Fault != nil || !rule.TargetsOtherClusters() {
		return
	}
	r.remoteRules.Insert(owner)
	for name, m := range r.members {
		if rule.Reaches(m.Cluster) {
			r.clusterQueue.Add(name)
		}
	}
	for _, entry := range r.clusterEntries(rule) {
		if entry.Phase != v1alpha1.ReasonPending {
			r.warn(rule, entry.Cluster, refusal.New(entry.Phase, "%s", entry.Message))
		}
	}
}

func (r *Replicator) warn(rule *replication.Rule, about string, err error) {
	r.hub.Events.Record(events.Event{
		To: rule.Resource, About: events.About(rule.Source.Kind, rule.Source.NamespacedName, about),
		Warning: true, Reason: refusal.ReasonOf(err), Message: err.Error(),
	})
}

// searchForCopies finds out, once for each connection, whether a cluster holds copies. Their rule may have stopped
// selecting the cluster while it was unreachable. No worker would then be started there, and they would never be pruned.
func (r *Replicator) searchForCopies(ctx context.Context, name string) work.Next {
	r.mu.RLock()
	m := r.members[name]
	due := m != nil && m.conn != nil && !m.searched
	r.mu.RUnlock()
	if !due {
		return work.Next{}
	}
	found, forbidden, err := r.findCopies(ctx, m)
	if err != nil {
		return work.Next{Retry: true}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if current := r.members[name]; current != nil && current.conn == m.conn {
		current.searched, current.foundKinds, current.forbiddenKinds = true, found, forbidden
		r.clusterQueue.Add(name)
	}
	return work.Next{}
}

// findCopies returns the kinds of which a cluster has copies, and those that it may not
// list cluster-wide. For those it tries each namespace that the cluster Secret lists.
func (r *Replicator) findCopies(ctx context.Context, m *member) (found, forbidden sets.Set[string], err error) {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	remote, err := m.conn.Client()
	if err != nil {
		return nil, nil, err
	}
	found, forbidden = sets.New[string](), sets.New[string]()
	for name, kind := range replication.Kinds {
		for _, namespace := range append([]string{metav1.NamespaceAll}, m.namespaces...) {
			var list metav1.PartialObjectMetadataList
			list.SetGroupVersionKind(kind.GroupVersion().WithKind(name + "List"))
			err := remote.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: r.copySelector()}, client.Limit(1))
			if apierrors.IsForbidden(err) {
				forbidden.Insert(name)
				continue
			} else if err != nil {
				return nil, nil, err
			}
			if len(list.Items) > 0 || list.Continue != "" {
				found.Insert(name)
			}
			if namespace == metav1.NamespaceAll {
				break
			}
		}
	}
	return found, forbidden, nil
}
