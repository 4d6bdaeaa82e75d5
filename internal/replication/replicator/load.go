package replicator

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

// load asks for the feeds of a rule to be made again: that of one source, or all of them.
type load struct {
	owner  ownership.Owner
	source types.NamespacedName
}

// load runs on one goroutine, the only one that changes the active rules and the feeds.
func (r *Replicator) load(ctx context.Context, job load) (next work.Next) {
	r.declareAnnotated(job.owner)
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

	var after []*replication.Feed
	for _, ref := range r.sourcesOf(rule, job.source) {
		feed := r.feed(ctx, rule, ref, before[ref.NamespacedName])
		next.Retry = next.Retry || refusal.Is(feed.Err, v1alpha1.ReasonFailed)
		after = append(after, feed)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if rule == r.active[job.owner] && len(after) == len(before) && len(after) > 0 &&
		!slices.ContainsFunc(after, func(feed *replication.Feed) bool { return feed != before[feed.Ref.NamespacedName] }) {
		return next
	}
	replaced := rule != r.active[job.owner]
	if r.active[job.owner] = rule; rule == nil {
		delete(r.active, job.owner)
	}
	if replaced {
		r.roam(job.owner, rule)
	}
	for _, feed := range after {
		r.announce(feed, before[feed.Ref.NamespacedName], replaced)
	}
	if rule == nil || rule.Source.Name == "" {
		r.feeds.listen(job.owner, replication.Ref{})
	}
	r.feeds.replace(job, after)
	for key := range r.results.byOwner[job.owner][job.source] {
		r.lanes[key.cluster].slots.Add(key.Ref)
	}
	for _, l := range r.lanes {
		l.revisit(job)
		for _, feed := range after {
			l.expand(feed)
		}
	}
	r.changed(job.owner)
	return next
}

// announce says once for a rule what would otherwise be said for each of its copies. The caller holds the lock.
func (r *Replicator) announce(feed, last *replication.Feed, newRule bool) {
	if feed.Err != nil && !refusal.Is(feed.Err, v1alpha1.ReasonPending) && (last == nil || last.Err == nil || last.Err.Error() != feed.Err.Error()) {
		r.warn(feed.Rule, fmt.Sprint(feed.Loaded.UnixMilli()), feed.Err)
	}
	if _, annotated := annotations.Carrier(feed.Owner); annotated && newRule && !feed.Fills {
		r.reportLeftovers(feed)
	}
}

// sourcesOf returns what a rule copies. only, if set, narrows the answer to one object.
func (r *Replicator) sourcesOf(rule *replication.Rule, only types.NamespacedName) (refs []replication.Ref) {
	switch {
	case rule == nil || rule.Fault != nil || len(rule.Targets) == 0:
		return nil
	case rule.Source.Name != "" && (only.Name == "" || only == rule.Source.NamespacedName):
		return []replication.Ref{rule.Source}
	case rule.Source.Name != "":
		return nil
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
			refs = append(refs, replication.Ref{Kind: rule.Source.Kind, NamespacedName: client.ObjectKeyFromObject(secret)})
		}
	}
	return refs
}

// genuine is false for a cluster Secret that the users of an Argo CD project could have forged.
func (r *Replicator) genuine(obj client.Object) bool {
	secret, ok := obj.(*corev1.Secret)
	return ok && (!argocd.HasProject(secret) || r.hub.Fleet.Verified(secret))
}

// feed reads one source. It returns last if nothing has changed.
func (r *Replicator) feed(ctx context.Context, rule *replication.Rule, ref replication.Ref, last *replication.Feed) *replication.Feed {
	feed := &replication.Feed{Rule: rule, Policy: r.hub.Policy, Ref: ref, Loaded: time.Now()}
	m := r.hub.Sources[ref.Kind]
	if feed.Permit, feed.Err = r.mayRead(rule.Owner, ref, rule.Fills); feed.Err == nil {
		feed.Err = m.Complete(ref.Namespace)
	}
	if feed.Err != nil {
		return feed
	}
	source := m.Get(ref.NamespacedName)
	if source != nil && last != nil && last.Object != nil && last.Object.GetResourceVersion() == source.GetResourceVersion() {
		source = last.Object
		if last.Rule == rule && reflect.DeepEqual(last.Permit, feed.Permit) {
			return last
		}
	}
	whole, err := m.Whole(ctx, source)
	if err == nil && whole != nil && slices.ContainsFunc(rule.Targets, func(t replication.Target) bool { return t.KeepOwners }) {
		feed.Owners, err = r.clusterScopedOwners(ctx, whole)
	}
	switch {
	case err != nil:
		feed.Err = fmt.Errorf("cannot read %s: %w", ref, err)
	case whole == nil:
		feed.Err = refusal.New(v1alpha1.ReasonSourceGone, "%s does not exist; create it, or correct the rule's source", ref)
	case source != whole && len(r.dialects) > 0 && !annotations.Same(source, whole):
		feed.Err = refusal.New(v1alpha1.ReasonPending, "the annotations of %s have just changed", ref)
	default:
		feed.Object, feed.Ancestors = whole, r.ancestors(ref.Kind, whole)
	}
	return feed
}

// clusterScopedOwners leaves out the owners in the source's namespace. A copy that named one would be collected as garbage at once.
func (r *Replicator) clusterScopedOwners(ctx context.Context, source client.Object) (owners []metav1.OwnerReference, err error) {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	for _, owner := range source.GetOwnerReferences() {
		kind, err := r.hub.API.Discover(ctx, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind))
		if err != nil && !errors.Is(err, kube.ErrNotServed) {
			return nil, err
		}
		if err == nil && !kind.Namespaced {
			owner.Controller, owner.BlockOwnerDeletion = nil, nil
			owners = append(owners, owner)
		}
	}
	return owners, nil
}

func (r *Replicator) ancestors(kind string, obj client.Object) (refs []replication.Ref) {
	for obj != nil {
		mark, copied := r.markOf(obj)
		ref := replication.Ref{Kind: kind, NamespacedName: mark.Source}
		if !copied || slices.Contains(refs, ref) {
			break
		}
		refs, obj = append(refs, ref), r.source(ref)
	}
	return refs
}
