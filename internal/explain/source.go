package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
)

// aboutSource returns what one synchronizer makes of a Secret: its clusters, and their copies.
func (q *inquiry) aboutSource(ctx context.Context, s synchronizer, secret *corev1.Secret) ([]Answer, error) {
	answers, err := q.aboutClusters(ctx, s, secret)
	if err != nil {
		return nil, err
	}
	for _, output := range q.outputs.of(s.Owner, client.ObjectKeyFromObject(secret)) {
		copies, err := q.aboutReplicateTo(ctx, s, output.Secret)
		if err != nil {
			return nil, err
		}
		answers = append(answers, copies...)
	}
	return answers, nil
}

func (q *inquiry) aboutClusters(ctx context.Context, s synchronizer, secret *corev1.Secret) (answers []Answer, _ error) {
	key := client.ObjectKeyFromObject(secret)
	entries, outputs := s.entries(key, secret.ResourceVersion), q.outputs.of(s.Owner, key)
	// A full list may have been cut between two contexts of one source.
	if len(entries) > 0 && (s.clusterOverflow() == none || len(s.Resource.Spec.Source.Contexts) == 0) {
		for _, entry := range entries {
			answers = append(answers, q.fromEntry(s, entry))
		}
		return answers, nil
	}

	if err := q.obstacle(ctx, s, secret); err != nil {
		answers = append(answers, Answer{Rule: s.ref(), Verdict: verdictOf(err)})
		for _, output := range outputs {
			if passedOver(err) && s.Fault == nil {
				answers = append(answers, q.leftBehind(output, "its source is no longer selected"))
			}
		}
		return answers, nil
	}
	if _, err := s.Read(registration.Source{Secret: secret}); err != nil && len(outputs) == 0 {
		return []Answer{{Rule: s.ref(), Verdict: s.nothingIn(secret, err)}}, nil
	}

	if err := q.plan(ctx, secret); err != nil {
		return nil, err
	}
	for _, d := range q.decisions {
		if d.Owner() != s.Owner || d.Source() != key {
			continue
		}
		a := q.fromDecision(ctx, s, d)
		if i := slices.IndexFunc(entries, func(e v1alpha1.ClusterStatus) bool { return e.Name == a.Cluster.Name }); i >= 0 {
			a = q.fromEntry(s, entries[i])
		}
		answers = append(answers, a)
	}
	return answers, nil
}

// obstacle returns why a synchronizer does not look into a Secret, or nil if it does.
func (q *inquiry) obstacle(ctx context.Context, s synchronizer, secret *corev1.Secret) error {
	// Resuming would not help a Secret that the spec leaves out.
	if s.Fault != nil && !refusal.Is(s.Fault, v1alpha1.ReasonSuspended) {
		return s.Fault
	}
	var namespace *corev1.Namespace
	var unreadable error
	inScope := s.Namespaces.MatchesName(secret.Namespace)
	if inScope && s.Namespaces.UsesLabels() {
		if namespace, unreadable = q.namespace(ctx, secret.Namespace); namespace != nil {
			inScope = s.Namespaces.Matches(namespace.Name, namespace.Labels)
		}
	}
	switch err := s.Selects(secret, namespace); {
	case errors.Is(err, registration.ErrNotSelected) && inScope:
		return refusal.New(ReasonNotSelected, "%v", err)
	case errors.Is(err, registration.ErrNotSelected):
		return refusal.New(ReasonWrongNamespace, "%v", err)
	case unreadable != nil:
		q.miss("the labels of namespace %s cannot be read", secret.Namespace)
		return unreadable
	case err != nil:
		return err
	case !q.settings.WatchesSecrets(secret.Namespace):
		return notWatched(secret.Namespace)
	}
	return s.Fault
}

func passedOver(err error) bool {
	return refusal.Is(err, ReasonNotSelected) || refusal.Is(err, ReasonWrongNamespace)
}

// nothingIn is the verdict on a selected Secret in which Read found nothing, for the given cause.
func (s synchronizer) nothingIn(secret *corev1.Secret, cause error) Verdict {
	if !kubeconfig.Detect(secret) {
		return Verdict{ReasonNotKubeconfig, fmt.Sprintf("%v; to register a cluster, put its kubeconfig in a Secret, under any key", cause)}
	}
	if _, err := kubeconfig.Find(secret, kubeconfig.Query{Key: string(s.Resource.Spec.Source.Key)}); !errors.Is(err, kubeconfig.ErrNotKubeconfig) {
		return Verdict{ReasonNotSelected, fmt.Sprintf("%v; widen it", cause)}
	}
	remedy := "unset spec.source.key to have the kubeconfig found by content"
	if found, _ := kubeconfig.Find(secret, kubeconfig.Query{}); len(found) > 0 && found[0].Key != "" {
		remedy = fmt.Sprintf("set spec.source.key to %q, or unset it", found[0].Key)
	}
	return Verdict{ReasonWrongKey, fmt.Sprintf("%v; %s", cause, remedy)}
}

func (q *inquiry) fromEntry(s synchronizer, entry v1alpha1.ClusterStatus) Answer {
	cluster := reported(entry, q.outputs.behind(s.Owner, entry))
	a := Answer{Rule: s.ref(), Verdict: Verdict{entry.Reason, entry.Message}, Cluster: &cluster}
	if entry.Reason == v1alpha1.ReasonRegistered {
		var health []string
		switch {
		case entry.Reachable == nil:
			health = append(health, "it has not been probed")
		case *entry.Reachable:
			health = append(health, "it is reachable")
		case !strings.Contains(entry.Message, "not reachable"): // A remark has taken the cause's place.
			health = append(health, "it is not reachable")
		}
		if entry.Message != "" {
			health = append(health, entry.Message)
		}
		a.Verdict = registered(cluster, strings.Join(health, "; "))
	}
	return a
}

func registered(cluster Registration, health string) Verdict {
	message := "it is registered as cluster " + cluster.Name
	if cluster.Secret != nil {
		message += ", in " + cluster.Secret.String()
	}
	return Verdict{v1alpha1.ReasonRegistered, message + "; " + health}
}
