package explain

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
)

// feedKey is one rule and one of its sources.
type feedKey struct {
	owner  ownership.Owner
	source replication.Ref
}

// indexFeeds notes which rules write each name. The rulebook is complete.
func (q *inquiry) indexFeeds() {
	index := func(c *copier, source replication.Ref) {
		for _, name := range c.namesFor(source) {
			key := anywhere(source.Kind, name)
			q.writers[key] = append(q.writers[key], feedKey{c.Owner, source})
		}
	}
	for _, c := range q.book.sorted() {
		if c.Source.Name != "" {
			index(c, c.Source)
		}
	}
	for _, output := range q.outputs.all {
		source := refOf(kube.Secret.Kind, output.Secret)
		if c := q.book.copiers[output.Mark.Owner]; c != nil && c.Source.Name == "" {
			q.fetched[source] = fetched{obj: output.Secret}
			index(c, source)
		}
	}
}

func anywhere(kind, name string) replication.Ref {
	return replication.Ref{Kind: kind, NamespacedName: client.ObjectKey{Name: name}}
}

// namesFor returns the names of the copies of a source.
func (c *copier) namesFor(source replication.Ref) []string {
	names := sets.New[string]()
	for _, target := range c.Targets {
		names.Insert(target.NameFor(source))
	}
	return sets.List(names)
}

// feed reads a source for a rule as the operator does. Whatever the user may not read makes its Err Unknown.
func (q *inquiry) feed(ctx context.Context, c *copier, source replication.Ref) *replication.Source {
	key := feedKey{c.Owner, source}
	if feed := q.feeds[key]; feed != nil {
		return feed
	}
	feed := &replication.Source{Rule: c.Rule, Policy: q.settings.Policy(), Ref: source}
	q.feeds[key] = feed
	if c.Owner.Kind == v1alpha1.KindSecretSynchronizer {
		feed.Policy = q.policyFor(c.Owner.Namespace, c.ready)
	}
	if feed.Permit, feed.Err = q.mayRead(ctx, feed); feed.Err != nil {
		return feed
	}
	switch obj, err := q.get(ctx, source); {
	case !q.watches(source):
		feed.Err = notWatched(source.Namespace)
	case err != nil:
		feed.Err = err
	case obj == nil:
		feed.Err = refusal.New(v1alpha1.ReasonSourceGone, "%s does not exist; create it, or correct the rule's source", source)
	default:
		feed.Object, feed.Ancestors = obj, q.ancestors(source.Kind, obj)
	}
	return feed
}

func (q *inquiry) mayRead(ctx context.Context, feed *replication.Source) (access.Permit, error) {
	source := feed.Ref
	read := access.Read{By: feed.Owner.Namespace, Kind: source.Kind, Namespace: source.Namespace, Name: source.Name, NeedsGrant: feed.Placeholder}
	if permit, err := feed.Policy.MayRead(read, nil); err == nil {
		return permit, nil
	}
	if !q.watches(source) {
		return access.Permit{}, notWatched(source.Namespace)
	}

	var grants []access.Grant
	for _, g := range q.book.granters {
		grants = append(grants, g.BySource[source]...)
	}
	obj, visible := q.occupant(source)
	if obj != nil {
		grants = append(grants, q.dialects().Read(source.Kind, obj).Grants...)
	}
	var unreadable error
	read.ByObject, unreadable = q.namespace(ctx, read.By)
	permit, err := feed.Policy.MayRead(read, grants)
	switch {
	case refusal.Is(err, v1alpha1.ReasonNotWatched) && unreadable != nil:
		return permit, unreadable
	case refusal.Is(err, v1alpha1.ReasonNotAllowed) && read.By != source.Namespace &&
		(!visible && len(q.dialects()) > 0 || !q.book.read[v1alpha1.KindReplicationSourceConfig].has(source.Namespace)):
		return permit, refusal.New(ReasonUnknown, "you may not read the grants in namespace %s, and the answer depends on them; ask its owners", source.Namespace)
	}
	return permit, err
}

func (q *inquiry) ancestors(kind string, obj client.Object) (refs []replication.Ref) {
	for obj != nil {
		mark, copied := q.markOf(obj)
		ref := replication.Ref{Kind: kind, NamespacedName: mark.Source}
		if !copied || slices.Contains(refs, ref) {
			break
		}
		refs = append(refs, ref)
		obj, _ = q.occupant(ref)
	}
	return refs
}

// markOf returns the mark on one of the installation's copies or placeholders.
func (v *view) markOf(obj client.Object) (ownership.Mark, bool) {
	return v.installationOf(obj).Owns(obj, v1alpha1.OutputCopy, v1alpha1.OutputPlaceholder)
}

func (v *view) watches(ref replication.Ref) bool {
	return v.settings.Watches(ref.Namespace) || ref.Kind == kube.Secret.Kind && v.settings.WatchesSecrets(ref.Namespace)
}
