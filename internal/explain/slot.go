package explain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

var hubCluster = replication.Cluster{Name: v1alpha1.InCluster, Hub: true}

// slot returns what the user can tell of a place in the hub.
func (q *inquiry) slot(ctx context.Context, ref replication.Ref) replication.Destination {
	slot := replication.Destination{Cluster: hubCluster, Ref: ref}
	if len(q.settings.WatchNamespaces) > 0 {
		slot.NamespaceErr = refusal.New(v1alpha1.ReasonNotWatched, "the operator reads no namespaces under --watch-namespaces; name each one, from a trusted namespace")
	} else {
		slot.NamespaceObject, slot.NamespaceErr = q.namespace(ctx, ref.Namespace)
	}
	return slot
}

// aboutWriters returns the answer of each rule that wants a copy in a place of the hub, whatever is there.
func (q *inquiry) aboutWriters(ctx context.Context, ref replication.Ref) (answers []Answer) {
	slot, place := q.slot(ctx, ref), localPlace(ref)
	answered := map[ownership.Owner]bool{}
	for _, key := range q.writers[anywhere(ref.Kind, ref.Name)] {
		c := q.book.copiers[key.owner]
		resumed := *c.Rule
		resumed.Fault = nil
		if _, wanted := (&replication.Source{Rule: &resumed, Ref: key.source}).Claim(slot); !wanted {
			continue
		}
		answered[c.Owner] = true
		switch {
		case c.Fault == nil:
			answers = append(answers, q.judge(ctx, q.feed(ctx, c, key.source), slot))
		case !c.Placeholder || !refusal.Is(c.Fault, ReasonDialectOff): // aboutAnnotations tells of a placeholder's dialect.
			answers = append(answers, Answer{Rule: c.ref(), Copy: &place, Verdict: verdictOf(c.Fault)})
		}
	}
	// The user may not see all that a synchronizer copies.
	for _, c := range q.book.sorted() {
		if a, listed := c.entryAt(place); listed && !answered[c.Owner] {
			answers = append(answers, a)
		}
	}
	return answers
}

// judge answers for a feed that has a claim to a slot, among all the others that have one.
func (q *inquiry) judge(ctx context.Context, feed *replication.Source, slot replication.Destination) Answer {
	feeds := []*replication.Source{feed}
	for _, key := range q.writers[anywhere(slot.Kind, slot.Name)] {
		if rival := q.feed(ctx, q.book.copiers[key.owner], key.source); rival != feed {
			feeds = append(feeds, rival)
		}
	}
	var incumbent *ownership.Mark
	if existing, _ := q.occupant(slot.Ref); existing != nil {
		if mark, ours := q.markOf(existing); ours {
			incumbent = &mark
		}
	}
	claims, _ := replication.RankClaims(slot, feeds, incumbent)
	claim := claims[slices.IndexFunc(claims, func(c replication.Claim) bool { return c.Source == feed })]

	c, place := q.book.copiers[feed.Owner], localPlace(slot.Ref)
	a := Answer{Rule: c.ref(), Copy: &place, excused: claim.Optional}
	switch {
	case refusal.Is(claim.Err, v1alpha1.ReasonSourceGone) && incumbent != nil && incumbent.Owner == c.Owner:
		a.Verdict = outlived(place.Ref, *incumbent, feed.Ref.String()+" is gone")
	case claim.Err != nil:
		a.Verdict = verdictOf(claim.Err)
	default:
		a.Verdict = q.judgeCopy(ctx, claim, slot, len(claims) == 1)
	}
	// The status knows of failed writes, of what the user cannot see, and of the operator's flags. Its word that all is well may be old.
	if entry, listed := c.entryAt(place); listed && (a.Reason == ReasonUnknown ||
		a.Reason == ReasonNotYetSeen && entry.Reason != v1alpha1.ReasonReplicated ||
		a.Reason == v1alpha1.ReasonNotAllowed && q.settings.Installation == "") {
		return entry
	}
	return a
}

// judgeCopy holds the winning claim against what is in its slot. alone says that it is the only one.
func (q *inquiry) judgeCopy(ctx context.Context, claim replication.Claim, slot replication.Destination, alone bool) Verdict {
	c := q.book.copiers[claim.Source.Owner]
	want, err := claim.Copy(slot)
	existing, visible := q.occupant(slot.Ref)
	switch {
	case err != nil:
		return verdictOf(err)
	case !q.watches(slot.Ref):
		return verdictOf(notWatched(slot.Namespace))
	case !visible:
		return Verdict{ReasonUnknown, fmt.Sprintf("you may not list the %ss in %s, where a copy is wanted; ask for that right", slot.Kind, slot.Namespace)}
	case existing == nil:
		return c.unseen(fmt.Sprintf("%s is due to be copied to %s", claim.Source.Ref, slot.NamespacedName))
	}

	mark, marked := ownership.Read(existing)
	_, ours := q.markOf(existing)
	switch {
	case !marked && c.Placeholder:
		return c.unseen(fmt.Sprintf("%s is due to be filled from %s", slot.Ref, claim.Source.Ref))
	case !marked && q.adopts(claim, slot, existing, alone):
		return c.unseen(fmt.Sprintf("%s is due to be adopted as a copy of %s", slot.Ref, claim.Source.Ref))
	case !marked:
		return Verdict{v1alpha1.ReasonConflict, fmt.Sprintf("%s exists and is not kubeferry's; delete it, or give the copy another name", slot.Ref)}
	case !ours || mark.Owner != c.Owner:
		return Verdict{v1alpha1.ReasonConflict, fmt.Sprintf("%s is made from %s by %s; change one of the rules", slot.Ref, mark.Source, mark.Owner)}
	}
	have, err := q.getOutput(ctx, slot.Ref)
	switch {
	case err != nil:
		return verdictOf(err)
	case have == nil || mark.Source != claim.Source.Ref.NamespacedName || !holds(have, want.Object):
		return c.unseen(fmt.Sprintf("the copy %s is due to be updated", slot.NamespacedName))
	}
	return replicated(localPlace(slot.Ref))
}

// adopts reports whether a claim takes over an object that has no markers.
func (q *inquiry) adopts(claim replication.Claim, slot replication.Destination, existing client.Object, alone bool) bool {
	feed, reading := claim.Source, annotations.All.Read(slot.Kind, existing)
	isSource := reading.Push != nil || reading.Pull != nil || len(reading.Grants) > 0 || len(q.outputs.bySource[slot.NamespacedName]) > 0 ||
		slices.ContainsFunc(q.book.sorted(), func(c *copier) bool { return c.Source == slot.Ref }) ||
		slices.ContainsFunc(q.book.granters, func(g granter) bool { return len(g.BySource[slot.Ref]) > 0 })
	switch {
	case isSource || !feed.Policy.MayAdopt(slot.WriteBy(feed.Owner.Namespace)):
		return false
	case claim.Target.OriginOf == nil:
		return feed.Adopt
	}
	heritage := claim.Target.OriginOf(existing)
	return heritage == replication.ThisSource || heritage == replication.UnnamedSource && alone
}

// holds reports whether an object has the content and labels that are wanted. Others may have added more keys. Both are of one type.
func holds(have, want client.Object) bool {
	if !hasAll(have.GetLabels(), want.GetLabels()) {
		return false
	}
	switch want := want.(type) {
	case *corev1.Secret:
		have, ok := have.(*corev1.Secret)
		return ok && hasAll(have.Data, want.Data)
	case *corev1.ConfigMap:
		have, ok := have.(*corev1.ConfigMap)
		return ok && hasAll(have.Data, want.Data) && hasAll(have.BinaryData, want.BinaryData)
	case *corev1.ServiceAccount:
		have, ok := have.(*corev1.ServiceAccount)
		return ok && sets.New(have.ImagePullSecrets...).HasAll(want.ImagePullSecrets...)
	case *rbacv1.Role:
		have, ok := have.(*rbacv1.Role)
		return ok && equality.Semantic.DeepEqual(have.Rules, want.Rules)
	case *rbacv1.RoleBinding:
		have, ok := have.(*rbacv1.RoleBinding)
		return ok && slices.Equal(have.Subjects, want.Subjects) && (want.RoleRef == rbacv1.RoleRef{} || want.RoleRef == have.RoleRef)
	}
	return false
}

func hasAll[V string | []byte](have, want map[string]V) bool {
	for key, value := range want {
		if string(have[key]) != string(value) {
			return false
		}
	}
	return true
}
