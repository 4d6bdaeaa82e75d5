package agent

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/internal/mirror"
)

// sweepDelay lets what the config asks for go first.
const sweepDelay = 2 * time.Second

// sweep finds the kinds that have outputs and no entry, since the entry was taken
// out, perhaps while the agent was down. Asking every kind spares it a record that could be lost.
func (f *flow) sweep(ctx context.Context, found func(schema.GroupVersionKind)) {
	asked := sets.KeySet(f.feeding)
	for pause := sweepDelay; ; pause = min(2*pause, 10*time.Minute) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		resources, err := f.to.api.Deletable(ctx)
		for kind, resource := range resources {
			if asked.Has(kind.GroupKind()) || f.plan.Gather != "" && !resource.Namespaced {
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

func (f *flow) hasOutputs(ctx context.Context, kind schema.GroupVersionKind, resource metav1.APIResource) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	has, err := f.to.api.Any(ctx, kind.GroupVersion().WithResource(resource.Name), f.plan.Gather, f.outputs())
	if apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) {
		return false, nil
	}
	return has, err
}
