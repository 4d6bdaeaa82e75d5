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

// maxFirstSyncWait is how long the search for orphans waits for the first sync, which is more urgent.
const maxFirstSyncWait = 30 * time.Second

// findOrphanedKinds calls found with each kind that has outputs but no entry, because the entry was removed, perhaps while the
// agent was down. It lists every kind, so it needs no record of earlier configs. It retries until all kinds have been listed.
func (s *syncer) findOrphanedKinds(ctx context.Context, found func(schema.GroupVersionKind)) {
	// `kubeferry edge-sync` creates an empty config if there is none, as after upstream was rebuilt. No entry was ever removed from
	// such a config, so outputs without an entry are not orphans.
	if config := s.generation.config; config.Generation == 1 && edge.IsEmpty(config) {
		return
	}
	_ = wait.PollUntilContextTimeout(ctx, idlePeriod, maxFirstSyncWait, false, func(context.Context) (bool, error) {
		return !s.generation.down.summarize().busy && !s.generation.up.summarize().busy, nil
	}) // The search goes ahead after a timeout too.
	// Kinds that an entry covers are watched already.
	checked := sets.KeySet(s.entriesFor)
	for delay := time.Second; ; delay = min(2*delay, 10*time.Minute) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		resources, err := s.prunableKinds(ctx)
		for kind, resource := range resources {
			if checked.Has(kind.GroupKind()) {
				continue
			}
			switch has, listErr := s.hasOutputs(ctx, kind.GroupVersion().WithResource(resource.Name)); {
			case listErr != nil:
				err = errors.Join(err, listErr)
				continue
			case has:
				found(kind)
			}
			checked.Insert(kind.GroupKind())
		}
		if err == nil {
			return
		}
	}
}

// prunableKinds returns the kinds that RBAC lets the agent delete. Listing the others would fill
// the audit log with forbidden requests at each start. With an error, the result may lack some kinds.
func (s *syncer) prunableKinds(ctx context.Context) (map[schema.GroupVersionKind]metav1.APIResource, error) {
	reviewCtx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	var review authorizationv1.SelfSubjectRulesReview
	review.Spec.Namespace = cmp.Or(s.plan.TargetNamespace, metav1.NamespaceDefault)
	if err := s.to.client.Create(reviewCtx, &review); err != nil {
		return nil, err
	}
	allows := func(list []string, item string) bool {
		return slices.Contains(list, item) || slices.Contains(list, "*")
	}
	resources, err := s.to.api.DeletableKinds(ctx)
	maps.DeleteFunc(resources, func(kind schema.GroupVersionKind, resource metav1.APIResource) bool {
		mayDelete := slices.ContainsFunc(review.Status.ResourceRules, func(rule authorizationv1.ResourceRule) bool {
			return allows(rule.Verbs, "delete") && allows(rule.APIGroups, kind.Group) && allows(rule.Resources, resource.Name)
		})
		return !mayDelete || (s.plan.TargetNamespace != "" && !resource.Namespaced)
	})
	return resources, err
}

func (s *syncer) hasOutputs(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	has, err := s.to.api.HasObjects(ctx, resource, s.plan.TargetNamespace, s.outputSelector())
	if apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) {
		return false, nil
	}
	return has, err
}
