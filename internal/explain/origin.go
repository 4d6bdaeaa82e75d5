package explain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
)

// originOf returns nil for an object that is no output, no placeholder and no cluster Secret.
func (q *inquiry) originOf(kind string, obj client.Object) *Origin {
	mark, marked := ownership.Read(obj)
	if !marked {
		return q.originOfUnmarked(kind, obj)
	}
	if synced := originOfSynced(kind, mark); synced != nil {
		return synced
	}
	source := objectRef(replication.Ref{Kind: kind, NamespacedName: mark.Source})
	o := &Origin{Output: mark.Output, Installation: mark.Installation, Rule: new(ruleRef(mark.Owner)), Source: &source}
	switch mark.Output {
	case v1alpha1.OutputCluster:
		o.Message = fmt.Sprintf("it is a cluster Secret, registered from %s, and belongs to %s", source, o.Rule)
	case v1alpha1.OutputToken:
		o.Source, o.Message = nil, fmt.Sprintf("it is the Secret of %s", o.Rule)
	case v1alpha1.OutputPlaceholder:
		o.Message = fmt.Sprintf("it is a placeholder, filled from %s for its own annotation", source)
	default:
		o.Message = fmt.Sprintf("it is a copy of %s, and belongs to %s", source, o.Rule)
		if *o.Rule == source {
			o.Message = fmt.Sprintf("it is a copy of %s, made for that object's annotations", source)
		}
	}
	if string(q.installationOf(obj)) != mark.Installation {
		o.Message += fmt.Sprintf(", in another kubeferry installation, %q; set --operator-namespace or --context to ask that one", mark.Installation)
	}
	return o
}

func (q *inquiry) originOfUnmarked(kind string, obj client.Object) *Origin {
	if secret, ok := obj.(*corev1.Secret); ok && argocd.IsCluster(secret) {
		return &Origin{Output: v1alpha1.OutputCluster, Message: "it is a cluster Secret that kubeferry does not own and leaves alone; " +
			"a SecretSynchronizer with spec.adopt takes it over if a source has the same server"}
	}
	for _, owner := range ownersOf(refOf(kind, obj)) {
		if c := q.book.copiers[owner]; c != nil && c.Placeholder && c.Source.Name != "" {
			return &Origin{
				Output: v1alpha1.OutputPlaceholder, Rule: c.ref(), Source: new(objectRef(c.Source)),
				Message: fmt.Sprintf("it is a placeholder for %s, and kubeferry has not filled it", c.Source),
			}
		}
	}
	return nil
}

// aboutOwner says how the import or the edge that an object belongs to stands. origin may be nil.
func (v *view) aboutOwner(ctx context.Context, origin *Origin) ([]Answer, error) {
	switch {
	case origin == nil:
	case origin.Output == v1alpha1.OutputToken:
		return v.aboutImport(ctx, ownership.Owner(*origin.Rule))
	case origin.Output == v1alpha1.OutputUpSynced:
		return v.aboutEdge(ctx, ownership.Owner(*origin.Rule))
	}
	return nil, nil
}

// aboutUnclaimed says what becomes of a copy for which its rule has no answer among the given ones.
func (q *inquiry) aboutUnclaimed(ctx context.Context, ref replication.Ref, obj client.Object, given []Answer) []Answer {
	mark, ours := q.markOf(obj)
	if !ours || slices.ContainsFunc(given, func(a Answer) bool { return a.Rule != nil && *a.Rule == ruleRef(mark.Owner) }) {
		return nil
	}
	c, place := q.book.copiers[mark.Owner], Place{Cluster: mark.Cluster(), Ref: objectRef(ref)}
	answer := func(verdict Verdict) []Answer {
		return []Answer{{Rule: new(ruleRef(mark.Owner)), Copy: &place, Verdict: verdict}}
	}
	switch {
	case q.book.gone(mark.Owner):
		return answer(outlived(place.Ref, mark, departure(mark.Owner)))
	case c == nil, c.Placeholder && c.Fault != nil: // aboutAnnotations tells of a placeholder's fault.
		return nil
	case c.Fault != nil:
		return answer(verdictOf(c.Fault))
	case c.Incomplete() != nil:
		return answer(Verdict{v1alpha1.ReasonInvalidAnnotation, c.Incomplete().Error()})
	}
	if entry, listed := c.entryAt(place); listed {
		return []Answer{entry}
	}
	switch source, err := q.get(ctx, replication.Ref{Kind: ref.Kind, NamespacedName: mark.Source}); {
	case err != nil:
		return answer(verdictOf(err))
	case source == nil:
		return answer(outlived(place.Ref, mark, "its source is gone"))
	case place.Cluster != v1alpha1.InCluster:
		return answer(Verdict{ReasonUnknown, fmt.Sprintf("it was written to the hub under the name %s; explain its source to learn more", place.Cluster)})
	}
	return answer(Verdict{ReasonNotSelected, "the rule does not ask for this copy; add it to the rule's targets, or delete it"})
}

// aboutClusterSecret says how a cluster Secret stands with its synchronizer, and which copies that makes of it.
func (q *inquiry) aboutClusterSecret(ctx context.Context, secret *corev1.Secret) ([]Answer, error) {
	key := client.ObjectKeyFromObject(secret)
	mark, ours := q.installationOf(secret).Owns(secret, v1alpha1.OutputCluster)
	s, known := q.rules.find(mark.Owner)
	answer := func(verdict Verdict) []Answer { return []Answer{{Rule: new(ruleRef(mark.Owner)), Verdict: verdict}} }
	switch {
	case ours && q.rules.gone(mark.Owner):
		return answer(outlived(secretRef(key), mark, departure(mark.Owner))), nil
	case !ours || !known:
		return nil, nil
	case s.Fault != nil:
		return answer(verdictOf(s.Fault)), nil
	}

	obj, err := q.get(ctx, replication.Ref{Kind: kube.Secret.Kind, NamespacedName: mark.Source})
	source, found := obj.(*corev1.Secret)
	switch {
	case refusal.Is(err, ReasonUnknown):
		q.miss("you may not get its source, so only what statuses list can be told")
		return q.aboutHidden(mark.Source), nil
	case err != nil:
		return nil, err
	case !found:
		return answer(outlived(secretRef(key), mark, "its source is gone")), nil
	}
	return q.aboutRegistration(ctx, s, source, secret)
}

func (q *inquiry) aboutRegistration(ctx context.Context, s synchronizer, source, output *corev1.Secret) (answers []Answer, _ error) {
	clusters, err := q.aboutClusters(ctx, s, source)
	if err != nil {
		return nil, err
	}
	for _, a := range clusters {
		// The source may have other contexts.
		if a.Cluster == nil || a.Cluster.Name == q.stand(output).Name {
			answers = append(answers, a)
		}
	}
	copies, err := q.aboutReplicateTo(ctx, s, output)
	return append(answers, copies...), err
}

// aboutReplicateTo says what becomes of each copy that a synchronizer asks for of one cluster Secret.
func (q *inquiry) aboutReplicateTo(ctx context.Context, s synchronizer, output *corev1.Secret) ([]Answer, error) {
	if s.Fault != nil || len(s.Resource.Spec.ReplicateTo) == 0 {
		return nil, nil
	}
	return q.aboutCopies(ctx, q.book.copiers[s.Owner], refOf(kube.Secret.Kind, output))
}
