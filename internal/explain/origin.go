package explain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/argocd"
	"kubeferry.dev/kubeferry/internal/ownership"
)

// originOf returns nil for a Secret that is neither an output nor a cluster Secret.
func (q *inquiry) originOf(secret *corev1.Secret) *Origin {
	mark, marked := ownership.Read(secret)
	if !marked {
		if !argocd.IsCluster(secret) {
			return nil
		}
		return &Origin{Output: v1alpha1.OutputCluster, Message: "it is a cluster Secret that kubeferry does not own and leaves alone; " +
			"a SecretSynchronizer with spec.adopt takes it over if a source has the same server"}
	}

	o := &Origin{Output: mark.Output, Installation: mark.Installation, Rule: new(ruleRef(mark.Owner)), Source: new(secretRef(mark.Source))}
	what := "a copy of"
	if mark.Output == v1alpha1.OutputCluster {
		what = "a cluster Secret, registered from"
	}
	o.Message = fmt.Sprintf("it is %s %s, and belongs to %s", what, o.Source, o.Rule)
	if string(q.installationOf(secret)) != mark.Installation {
		o.Message += fmt.Sprintf(" of another kubeferry installation, %q; set --operator-namespace to ask that one", mark.Installation)
	}
	return o
}

// aboutOutput says how an output stands with its rule, and what is made of it in turn.
func (q *inquiry) aboutOutput(ctx context.Context, secret *corev1.Secret) ([]Answer, error) {
	key := client.ObjectKeyFromObject(secret)
	mark, ours := q.installationOf(secret).Owns(secret, secret.Labels[v1alpha1.LabelOutput])
	s, known := q.rules.find(mark.Owner)
	answer := func(verdict Verdict) []Answer { return []Answer{{Rule: new(ruleRef(mark.Owner)), Verdict: verdict}} }
	switch {
	case ours && q.rules.gone(mark.Owner):
		return answer(outlived(secretRef(key), mark, mark.Owner.String()+" is gone")), nil
	case !ours || !known:
		return q.reportedAt(localSecret(key)), nil
	case s.Fault != nil:
		return answer(verdictOf(s.Fault)), nil
	}

	source := &corev1.Secret{}
	switch err := q.Client.Get(ctx, mark.Source, source); {
	case apierrors.IsNotFound(err):
		return answer(outlived(secretRef(key), mark, "its source is gone")), nil
	case apierrors.IsForbidden(err):
		q.miss("you may not get its source, so only what statuses list can be told")
		if mark.Output == v1alpha1.OutputCopy {
			return q.reportedAt(localSecret(key)), nil
		}
		return q.aboutHidden(mark.Source), nil
	case err != nil:
		return nil, err
	}

	if mark.Output == v1alpha1.OutputCopy {
		return q.aboutCopy(ctx, s, source, localSecret(key))
	}
	return q.aboutRegistration(ctx, s, source, secret)
}

func (q *inquiry) aboutCopy(ctx context.Context, s synchronizer, source *corev1.Secret, place Place) ([]Answer, error) {
	copies, err := q.aboutCopies(ctx, s, source, place.Namespace)
	for _, a := range copies {
		if a.Copy == nil || *a.Copy == place {
			return []Answer{a}, err
		}
	}
	return []Answer{{Rule: s.ref(), Copy: &place, Verdict: Verdict{
		ReasonNotSelected,
		"spec.replicateTo does not ask for this copy; add its namespace there, or delete it",
	}}}, err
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
	copies, err := q.aboutCopies(ctx, s, output)
	return append(answers, copies...), err
}
