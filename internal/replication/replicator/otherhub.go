package replicator

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/replication"
)

// isRemoteSource reports whether the worker's cluster is a hub too, and has a rule or a grant that names an object as its source.
// A cluster that does not serve those kinds, or does not let its credential list them, is taken to have none.
func (w *clusterWorker) isRemoteSource(ctx context.Context, ref replication.Ref) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	var pushes v1alpha1.ReplicationConfigList
	var grants v1alpha1.ReplicationSourceConfigList
	var pulls v1alpha1.ReplicationTargetConfigList
	for _, query := range []struct {
		list      client.ObjectList
		namespace string
	}{{&pushes, ref.Namespace}, {&grants, ref.Namespace}, {&pulls, ""}} {
		if err := w.client.List(ctx, query.list, client.InNamespace(query.namespace)); apierrors.IsNotFound(err) {
			break // kubeferry's CRDs are not installed there.
		} else if err != nil && !apierrors.IsForbidden(err) {
			return false, fmt.Errorf("cannot tell whether %s is a source in cluster %s: %w", ref, w.name, err)
		}
	}

	var sources []replication.Ref
	for _, push := range pushes.Items {
		sources = append(sources, replication.RefTo(push.Spec.Source, push.Namespace))
	}
	for _, grant := range grants.Items {
		for _, source := range grant.Spec.Sources {
			sources = append(sources, replication.RefTo(source.LocalSource, grant.Namespace))
		}
	}
	for _, pull := range pulls.Items {
		sources = append(sources, replication.RefTo(pull.Spec.Source.LocalSource, cmp.Or(string(pull.Spec.Source.Namespace), pull.Namespace)))
	}
	return slices.Contains(sources, ref), nil
}
