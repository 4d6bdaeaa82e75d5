package explain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/ownership"
	"kubeferry.dev/kubeferry/internal/replica"
)

// aboutCopies says what becomes of each copy that spec.replicateTo asks for of one cluster Secret.
// known are namespaces to judge even if the user may not list them.
func (q *inquiry) aboutCopies(ctx context.Context, s synchronizer, source *corev1.Secret, known ...string) (answers []Answer, _ error) {
	if s.Fault != nil || len(s.Resource.Spec.ReplicateTo) == 0 {
		return nil, nil
	}
	feed := &replica.Feed{
		Rule: replica.ForSynchronizer(s.Synchronizer), Object: source,
		Ref: replica.Ref{Kind: kube.Secret.Kind, NamespacedName: client.ObjectKeyFromObject(source)},
	}
	if feed.Fault != nil {
		return []Answer{{Rule: s.ref(), Verdict: verdictOf(feed.Fault)}}, nil
	}
	namespaces, err := q.namespacesFor(ctx, feed.Rule, known)
	if err != nil {
		return nil, err
	}
	names := sets.New[string]()
	for _, target := range feed.Targets {
		names.Insert(target.NameFor(feed.Ref))
	}
	for _, name := range sets.List(names) {
		local, err := q.aboutLocalCopies(ctx, s, feed, name, namespaces)
		if err != nil {
			return nil, err
		}
		answers = append(answers, local...)
	}
	// The user's rights end at the hub, so only the operator can tell of other clusters.
	for _, target := range s.targets() {
		if s.current() && target.Cluster != v1alpha1.InCluster && (target.Name == "" || names.Has(target.Name)) {
			answers = append(answers, s.fromTarget(target))
		}
	}
	return answers, nil
}

// namespacesFor returns the namespaces that a rule could want a copy in.
func (q *inquiry) namespacesFor(ctx context.Context, rule *replica.Rule, known []string) ([]string, error) {
	if err := q.listNamespaces(ctx); err != nil {
		return nil, err
	}
	namespaces := sets.KeySet(q.namespaces).Insert(known...)
	for _, target := range rule.Targets {
		names, complete := target.Namespaces.Names()
		namespaces.Insert(names...)
		if !complete && q.namespaces == nil {
			q.miss("you may not list namespaces, so the copies that %s places by pattern or label are missing", rule.Owner)
		}
	}
	return sets.List(namespaces), nil
}

func (q *inquiry) aboutLocalCopies(ctx context.Context, s synchronizer, feed *replica.Feed, name string, namespaces []string) (answers []Answer, _ error) {
	found, read, err := secrets(client.MatchingFields{"metadata.name": name}).list(ctx, q.view, everywhere(namespaces...))
	if err != nil {
		return nil, err
	}
	existing := map[string]*corev1.Secret{}
	for _, secret := range found {
		existing[secret.Namespace] = secret
	}
	for _, namespace := range namespaces {
		slot := replica.Slot{
			Cluster: replica.Cluster{Name: v1alpha1.InCluster, Hub: true},
			Ref:     replica.Ref{Kind: feed.Ref.Kind, NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}},
		}
		slot.NamespaceObject, slot.NamespaceErr = q.namespace(ctx, namespace)
		claim, wanted := feed.Claim(slot)
		if !wanted {
			continue
		}
		place := localSecret(slot.NamespacedName)
		a := Answer{Rule: s.ref(), Copy: &place, Verdict: q.judgeCopy(s, claim, slot, existing[namespace], read.has(namespace))}
		i := slices.IndexFunc(s.targets(), func(t v1alpha1.TargetStatus) bool { return placeOf(t) == place })
		// The status knows of failed writes, and of what the user cannot see. Its word that all is well may be old.
		if i >= 0 && s.current() && (a.Reason == ReasonUnknown || a.Reason == ReasonNotYetSeen && s.targets()[i].Phase != v1alpha1.ReasonReplicated) {
			a = s.fromTarget(s.targets()[i])
		}
		answers = append(answers, a)
	}
	return answers, nil
}

// judgeCopy holds a claim against what is in its slot. existing is nil if that is empty, or not visible.
func (q *inquiry) judgeCopy(s synchronizer, claim replica.Claim, slot replica.Slot, existing *corev1.Secret, visible bool) Verdict {
	if claim.Err != nil {
		return verdictOf(claim.Err)
	}
	obj, err := claim.Copy(slot)
	switch {
	case err != nil:
		return verdictOf(err)
	case !q.settings.WatchesSecrets(slot.Namespace):
		return verdictOf(notWatched(slot.Namespace))
	case !visible:
		return Verdict{ReasonUnknown, fmt.Sprintf("you may not list the Secrets in %s, where a copy is wanted; ask for that right", slot.Namespace)}
	case existing == nil:
		return s.unseen(s.copyOverflow(), fmt.Sprintf("%s is due to be copied to %s", claim.Feed.Ref, slot.NamespacedName))
	}

	mark, marked := ownership.Read(existing)
	_, ours := q.installationOf(existing).Owns(existing, v1alpha1.OutputCopy)
	want, _ := obj.Object.(*corev1.Secret)
	switch {
	case !marked:
		return Verdict{v1alpha1.ReasonConflict, fmt.Sprintf("%s exists and is not kubeferry's; delete it, or give the copy another name", slot.Ref)}
	case !ours || mark.Owner != s.Owner || mark.Source != claim.Feed.Ref.NamespacedName:
		return Verdict{v1alpha1.ReasonConflict, fmt.Sprintf("%s is made from %s by %s; change one of the rules", slot.Ref, mark.Source, mark.Owner)}
	case !holds(existing, want):
		return s.unseen(s.copyOverflow(), fmt.Sprintf("the copy %s is due to be updated", slot.NamespacedName))
	}
	return replicated(localSecret(slot.NamespacedName))
}

// reportedAt returns what the statuses say of copies in one place.
func (q *inquiry) reportedAt(place Place) (answers []Answer) {
	for _, s := range q.rules.all {
		for _, target := range s.targets() {
			if s.current() && placeOf(target) == place {
				answers = append(answers, s.fromTarget(target))
			}
		}
	}
	return answers
}

func (s synchronizer) fromTarget(target v1alpha1.TargetStatus) Answer {
	a := Answer{Rule: s.ref(), Copy: new(placeOf(target)), Verdict: Verdict{target.Phase, target.Message}}
	if target.Phase == v1alpha1.ReasonReplicated {
		a.Verdict = replicated(*a.Copy)
	}
	return a
}

func replicated(place Place) Verdict {
	return Verdict{v1alpha1.ReasonReplicated, fmt.Sprintf("the copy %s in cluster %s is up to date", place.Path(), place.Cluster)}
}
