package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
	"kubeferry.dev/kubeferry/internal/registration/sourceowner"
)

// plan decides for subject as the operator does, among all that compete with it for names and servers.
func (q *inquiry) plan(ctx context.Context, subject *corev1.Secret) error {
	if q.decisions != nil {
		return nil
	}
	active := slices.DeleteFunc(slices.Clone(q.rules.all), func(s synchronizer) bool { return s.Fault != nil })
	related, err := q.listRelated(ctx, active)
	if err != nil {
		return err
	}
	if err := q.listNamespaces(ctx); err != nil {
		return err
	}
	// The user may have the right to get the subject, and not to list it.
	related = append(slices.DeleteFunc(related, func(s *corev1.Secret) bool { return s.UID == subject.UID }), subject)
	if q.namespaces == nil && slices.ContainsFunc(active, func(s synchronizer) bool { return s.Namespaces.UsesLabels() }) {
		q.miss("you may not list namespaces, so conflicts with sources that are picked by their namespace's labels are not seen")
	}

	candidates := make([][]*registration.Candidate, len(related))
	inParallel(len(related), func(i int) {
		source := registration.Source{Secret: related[i], Namespace: q.namespaces[related[i].Namespace]}
		if source.Secret == subject {
			source.Namespace, _ = q.namespace(ctx, subject.Namespace) // obstacle has reported it if it matters.
		}
		candidates[i] = q.candidatesIn(ctx, active, source)
	})
	in := registration.Input{Installation: q.settings.Installation, Now: time.Now(), Candidates: slices.Concat(candidates...)}
	byKey := map[client.ObjectKey]*corev1.Secret{}
	for _, secret := range related {
		existing := q.stand(secret)
		if existing.Ours && existing.Mark.Source == client.ObjectKeyFromObject(subject) {
			in.Installation = q.installationOf(secret)
		}
		in.Existing, byKey[existing.Key()] = append(in.Existing, existing), secret
	}
	in.Synchronizer = func(owner ownership.Owner) (*registration.Synchronizer, error) {
		if s, known := q.rules.find(owner); known || q.rules.gone(owner) {
			return s.Synchronizer, nil
		}
		return nil, fmt.Errorf("%s cannot be read", owner)
	}
	in.Source = func(key client.ObjectKey) (registration.Source, error) {
		return registration.Source{Secret: byKey[key], Namespace: q.namespaces[key.Namespace]}, nil
	}
	q.decisions = registration.Decide(in)
	return nil
}

// listRelated returns the sources of the synchronizers, and what stands where their outputs go.
func (q *inquiry) listRelated(ctx context.Context, active []synchronizer) ([]*corev1.Secret, error) {
	var where scope
	for _, s := range active {
		names, complete := s.Namespaces.Names()
		where.all = where.all || !complete
		where.names = append(append(where.names, names...), s.Namespace)
	}
	related := secrets()
	related.keep = func(secret *corev1.Secret) bool {
		return q.settings.WatchesSecrets(secret.Namespace) && (argocd.IsCluster(secret) ||
			secret.Labels[v1alpha1.LabelOutput] == v1alpha1.OutputCluster || strings.HasPrefix(secret.Name, argocd.SecretName("")) ||
			len(q.outputs.bySource[client.ObjectKeyFromObject(secret)]) > 0 || kubeconfig.Detect(secret))
	}
	found, read, err := related.list(ctx, q.view, where)
	if !read.covers(where) {
		q.miss("%s, so a conflict with a Secret elsewhere is not seen", read.limit("Secrets"))
	}
	return found, err
}

func (q *inquiry) candidatesIn(ctx context.Context, active []synchronizer, source registration.Source) (candidates []*registration.Candidate) {
	secret := source.Secret
	for _, s := range active {
		if s.Selects(secret, source.Namespace) != nil {
			continue
		}
		source := source
		if s.NeedsOwner() && s.Finds(secret) {
			source.Owner = sourceowner.Read(ctx, q.Client, secret)
		}
		found, _ := s.Read(source)
		candidates = append(candidates, found...)
	}
	return candidates
}

// fromDecision holds a decision against what exists.
func (q *inquiry) fromDecision(ctx context.Context, s synchronizer, d registration.Decision) Answer {
	if d.Candidate == nil {
		return q.leftBehind(d.Existing, "its source no longer gives cluster "+d.Existing.Name)
	}
	a := Answer{Rule: s.ref(), Cluster: &Registration{Name: d.Candidate.Cluster.Name, Server: d.Candidate.Cluster.Server}}
	made := d.Existing != nil && d.Existing.Ours
	if made {
		a.Cluster = new(recorded(d.Existing))
	}
	owner := d.Candidate.ReadFrom.Owner
	if owner.Unreadable != "" {
		q.miss("you cannot read the source's owner, %s %s: %s", owner.Kind, owner.Name, owner.Unreadable)
	}
	switch {
	case refusal.Is(d.Err, v1alpha1.ReasonOwnerUnreadable):
		// The operator may well have the right that the user lacks.
		a.Verdict = Verdict{ReasonUnknown, fmt.Sprintf("the answer depends on %s %s, which you cannot read; ask for that right", owner.Kind, owner.Name)}
	case d.Err != nil && (made || d.Registration == nil):
		a.Verdict = verdictOf(d.Err)
	case made:
		a.Verdict = s.judgeWritten(d, *a.Cluster)
	default:
		a.Verdict = q.judgeUnwritten(ctx, s, d.Candidate)
	}
	return a
}

func (s synchronizer) judgeWritten(d registration.Decision, cluster Registration) Verdict {
	switch {
	case d.Change.Action != change.None:
		return s.unseen(s.clusterOverflow(), fmt.Sprintf("cluster Secret %s is due to be updated", d.Existing.Key()))
	case d.Registration.Warning != "" && d.Candidate.ReadFrom.Owner.Unreadable == "":
		return registered(cluster, d.Registration.Warning)
	case s.current() && s.clusterOverflow() == healthy:
		return registered(cluster, "no probe of it has failed")
	}
	return registered(cluster, "the status does not say whether it is reachable")
}

func (q *inquiry) judgeUnwritten(ctx context.Context, s synchronizer, c *registration.Candidate) Verdict {
	if !q.outputs.read.has(s.Namespace) {
		return Verdict{ReasonUnknown, fmt.Sprintf(
			"it is fit to be cluster %s, but no status lists it and you may not list the Secrets in %s; ask for that right", c.Cluster.Name, s.Namespace)}
	}
	if namespace, err := q.namespace(ctx, s.Namespace); err == nil && (namespace == nil || namespace.DeletionTimestamp != nil) {
		return Verdict{v1alpha1.ReasonNamespaceMissing, fmt.Sprintf(
			"namespace %s does not exist, or is being deleted; create it, or choose another in spec.argocd.namespace or --argocd-namespace", s.Namespace)}
	}
	return s.unseen(s.clusterOverflow(), "it is due to be registered as cluster "+c.Cluster.Name)
}

func (s synchronizer) unseen(rest overflow, due string) Verdict {
	return unseen(s.Owner, s.current() && rest == troubled, due)
}

// unseen is the verdict on a write that is due, and of which the owner's status says nothing. full says that it has no room to.
func unseen(owner ownership.Owner, full bool, due string) Verdict {
	if full {
		return Verdict{ReasonUnknown, due + ", and the status is too full of problems to say whether that has failed; see the Events of " + owner.String()}
	}
	return Verdict{ReasonNotYetSeen, due + ", but the operator has not looked yet; " + checkOperator}
}
