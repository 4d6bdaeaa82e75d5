package replicator

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/argocd"
	"kubeferry.dev/kubeferry/internal/ownership"
	"kubeferry.dev/kubeferry/internal/refusal"
	"kubeferry.dev/kubeferry/internal/replica"
	"kubeferry.dev/kubeferry/internal/work"
)

// load asks for the feeds of a rule to be made again: that of one source, or all of them.
type load struct {
	owner  ownership.Owner
	source types.NamespacedName
}

// load runs on one goroutine, the only one that changes the active rules and the feeds.
func (r *Replicator) load(ctx context.Context, job load) (next work.Next) {
	r.mu.Lock()
	rule := r.declared[job.owner]
	if rule != r.active[job.owner] {
		job.source = types.NamespacedName{}
	}
	if rule != nil && rule.Source.Name != "" {
		// Before the source is read, so that no change to it is missed.
		r.feeds.listen(job.owner, rule.Source)
	}
	before := r.feeds.of(job)
	r.mu.Unlock()

	var after []*replica.Feed
	for _, ref := range r.sourcesOf(rule, job.source) {
		feed := r.feed(ctx, rule, ref, before[ref.NamespacedName])
		next.Retry = next.Retry || refusal.Is(feed.Err, v1alpha1.ReasonFailed)
		after = append(after, feed)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if rule == r.active[job.owner] && len(after) == len(before) && len(after) > 0 &&
		!slices.ContainsFunc(after, func(feed *replica.Feed) bool { return feed != before[feed.Ref.NamespacedName] }) {
		return next
	}
	if r.active[job.owner] = rule; rule == nil {
		delete(r.active, job.owner)
	}
	if rule == nil || rule.Source.Name == "" {
		r.feeds.listen(job.owner, replica.Ref{})
	}
	r.feeds.replace(job, after)
	for _, l := range r.lanes {
		l.revisit(job)
		for _, feed := range after {
			l.expand(feed)
		}
	}
	r.changed(job.owner)
	return next
}

// sourcesOf returns what a rule copies. only, if set, narrows the answer to one object.
func (r *Replicator) sourcesOf(rule *replica.Rule, only types.NamespacedName) (refs []replica.Ref) {
	switch {
	case rule == nil || rule.Fault != nil || len(rule.Targets) == 0:
		return nil
	case rule.Source.Name != "" && (only.Name == "" || only == rule.Source.NamespacedName):
		return []replica.Ref{rule.Source}
	}
	var secrets []client.Object
	if only.Name == "" {
		secrets = r.registered.Get(rule.Owner.String())
	} else if secret := r.hub.Secrets.Get(only); secret != nil {
		secrets = append(secrets, secret)
	}
	for _, secret := range secrets {
		mark, ours := r.hub.Installation.Owns(secret, v1alpha1.OutputCluster)
		if ours && mark.Owner == rule.Owner && secret.GetNamespace() == rule.Source.Namespace && r.genuine(secret) {
			refs = append(refs, replica.Ref{Kind: rule.Source.Kind, NamespacedName: client.ObjectKeyFromObject(secret)})
		}
	}
	return refs
}

// genuine is false for a cluster Secret that the users of an Argo CD project could have forged.
func (r *Replicator) genuine(obj client.Object) bool {
	secret, ok := obj.(*corev1.Secret)
	return ok && (len(secret.Data[argocd.KeyProject]) == 0 || r.hub.Fleet.Vouched(secret))
}

// feed reads one source. It returns last if nothing has changed.
func (r *Replicator) feed(ctx context.Context, rule *replica.Rule, ref replica.Ref, last *replica.Feed) *replica.Feed {
	feed := &replica.Feed{Rule: rule, Ref: ref}
	m := r.sources[ref.Kind]
	if feed.Err = m.Complete(ref.Namespace); feed.Err != nil {
		return feed
	}
	source := m.Get(ref.NamespacedName)
	if source != nil && last != nil && last.Object != nil && last.Object.GetResourceVersion() == source.GetResourceVersion() {
		source = last.Object
		if last.Rule == rule {
			return last
		}
	}
	switch whole, err := m.Whole(ctx, source); {
	case err != nil:
		feed.Err = fmt.Errorf("cannot read %s: %w", ref, err)
	case whole == nil:
		feed.Err = refusal.New(v1alpha1.ReasonSourceGone, "%s does not exist; create it, or correct the rule's source", ref)
	default:
		feed.Object, feed.Ancestors = whole, r.ancestors(ref.Kind, whole)
	}
	return feed
}

func (r *Replicator) ancestors(kind string, obj client.Object) (refs []replica.Ref) {
	for obj != nil {
		mark, copied := r.hub.Installation.Owns(obj, v1alpha1.OutputCopy)
		ref := replica.Ref{Kind: kind, NamespacedName: mark.Source}
		if !copied || slices.Contains(refs, ref) {
			break
		}
		refs, obj = append(refs, ref), r.source(kind, mark.Source)
	}
	return refs
}

// feedIndex holds the feeds of the active rules.
type feedIndex struct {
	byOwner map[ownership.Owner]map[types.NamespacedName]*replica.Feed
	// bySlot has a feed under each name that it writes: with the namespace where
	// that is spelt out, and with none where any namespace may match.
	bySlot map[replica.Ref]sets.Set[*replica.Feed]
	// readers has the rules that name an object as their source.
	readers map[replica.Ref]sets.Set[ownership.Owner]
	reads   map[ownership.Owner]replica.Ref
}

func newFeedIndex() feedIndex {
	return feedIndex{
		byOwner: map[ownership.Owner]map[types.NamespacedName]*replica.Feed{},
		bySlot:  map[replica.Ref]sets.Set[*replica.Feed]{},
		readers: map[replica.Ref]sets.Set[ownership.Owner]{},
		reads:   map[ownership.Owner]replica.Ref{},
	}
}

// listen records a rule's source. The zero Ref records none.
func (x feedIndex) listen(owner ownership.Owner, source replica.Ref) {
	remove(x.readers, x.reads[owner], owner)
	delete(x.reads, owner)
	if source.Name != "" {
		x.reads[owner] = source
		insert(x.readers, source, owner)
	}
}

// of returns the feeds that a load makes again.
func (x feedIndex) of(job load) map[types.NamespacedName]*replica.Feed {
	if job.source.Name == "" {
		return x.byOwner[job.owner]
	}
	if feed := x.byOwner[job.owner][job.source]; feed != nil {
		return map[types.NamespacedName]*replica.Feed{job.source: feed}
	}
	return nil
}

func (x feedIndex) replace(job load, feeds []*replica.Feed) {
	for source, old := range x.of(job) {
		delete(x.byOwner[job.owner], source)
		for _, key := range slotKeys(old) {
			remove(x.bySlot, key, old)
		}
	}
	if x.byOwner[job.owner] == nil {
		x.byOwner[job.owner] = map[types.NamespacedName]*replica.Feed{}
	}
	for _, feed := range feeds {
		x.byOwner[job.owner][feed.Ref.NamespacedName] = feed
		for _, key := range slotKeys(feed) {
			insert(x.bySlot, key, feed)
		}
	}
	if len(x.byOwner[job.owner]) == 0 {
		delete(x.byOwner, job.owner)
	}
}

// at returns the feeds that may have a claim to a slot.
func (x feedIndex) at(slot replica.Ref) []*replica.Feed {
	anywhere := slot
	anywhere.Namespace = ""
	return x.bySlot[slot].Union(x.bySlot[anywhere]).UnsortedList()
}

func slotKeys(feed *replica.Feed) (keys []replica.Ref) {
	for _, target := range feed.Targets {
		namespaces, complete := target.Namespaces.Names()
		if !complete {
			namespaces = []string{""}
		}
		for _, namespace := range namespaces {
			keys = append(keys, slotRef(feed, target, namespace))
		}
	}
	return keys
}

func slotRef(feed *replica.Feed, target replica.Target, namespace string) replica.Ref {
	return replica.Ref{Kind: feed.Ref.Kind, NamespacedName: types.NamespacedName{Namespace: namespace, Name: target.NameFor(feed.Ref)}}
}

func insert[K, V comparable](index map[K]sets.Set[V], key K, value V) {
	if index[key] == nil {
		index[key] = sets.New[V]()
	}
	index[key].Insert(value)
}

func remove[K, V comparable](index map[K]sets.Set[V], key K, value V) {
	if index[key].Delete(value).Len() == 0 {
		delete(index, key)
	}
}
