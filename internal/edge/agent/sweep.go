package agent

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
)

const (
	// sweepDelay is the first pause before a sweep.
	sweepDelay = time.Second
	// sweepPatience is the longest that a sweep lets what the config asks for go first.
	sweepPatience = 30 * time.Second
)

// sweep finds the kinds that have outputs and no entry, since the entry was taken
// out, perhaps while the agent was down. Asking every kind spares it a record that could be lost.
func (f *flow) sweep(ctx context.Context, found func(schema.GroupVersionKind)) {
	// Nobody has taken anything out of the blank config that edge-sync makes in place of a lost one.
	if config := f.generation.config; config.Generation == 1 && edge.IsEmpty(config) {
		return
	}
	_ = wait.PollUntilContextTimeout(ctx, quietTime, sweepPatience, false, func(context.Context) (bool, error) {
		return !f.generation.down.tally().busy && !f.generation.up.tally().busy, nil
	}) // It goes ahead either way.
	asked := sets.KeySet(f.feeding)
	for pause := sweepDelay; ; pause = min(2*pause, 10*time.Minute) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		resources, err := f.prunable(ctx)
		for kind, resource := range resources {
			if asked.Has(kind.GroupKind()) {
				continue
			}
			switch has, failed := f.hasOutputs(ctx, kind, resource); {
			case failed != nil:
				err = errors.Join(err, failed)
				continue
			case has:
				found(kind)
			}
			asked.Insert(kind.GroupKind())
		}
		if err == nil {
			return
		}
	}
}

// prunable returns the kinds that the agent has the right to prune, so that a start leaves no trail of refusals in an audit log.
// With an error, the result may lack some.
func (f *flow) prunable(ctx context.Context) (map[schema.GroupVersionKind]metav1.APIResource, error) {
	rules, err := f.to.rules(ctx, cmp.Or(f.plan.TargetNamespace, metav1.NamespaceDefault))
	if err != nil {
		return nil, err
	}
	resources, err := f.to.api.DeletableKinds(ctx)
	maps.DeleteFunc(resources, func(kind schema.GroupVersionKind, resource metav1.APIResource) bool {
		return f.plan.TargetNamespace != "" && !resource.Namespaced || !slices.ContainsFunc(rules, func(rule authorizationv1.ResourceRule) bool {
			return lists(rule.Verbs, "delete") && lists(rule.APIGroups, kind.Group) && lists(rule.Resources, resource.Name)
		})
	})
	return resources, err
}

func lists(granted []string, item string) bool {
	return slices.Contains(granted, item) || slices.Contains(granted, "*")
}

// rules returns what RBAC lets the agent do in a namespace.
func (s *side) rules(ctx context.Context, namespace string) ([]authorizationv1.ResourceRule, error) {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	question := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
	answer, err := s.reviews.Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	return answer.Status.ResourceRules, nil
}

func (f *flow) hasOutputs(ctx context.Context, kind schema.GroupVersionKind, resource metav1.APIResource) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	has, err := f.to.api.HasObjects(ctx, kind.GroupVersion().WithResource(resource.Name), f.plan.TargetNamespace, f.outputs())
	if apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) {
		return false, nil
	}
	return has, err
}
