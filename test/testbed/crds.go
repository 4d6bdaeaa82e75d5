package testbed

import (
	"context"
	"fmt"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// crdCheckInterval is how long a deleted CRD must stay unchanged before retryCRDDeletions takes it for forgotten.
const crdCheckInterval = 10 * time.Second

// WaitForCRDs waits until discovery lists the kind of every CustomResourceDefinition. Clients depend on discovery, which
// lags slightly behind the Established condition.
func (c *Cluster) WaitForCRDs(ctx context.Context) error {
	return c.apiServer.WaitReady(ctx, func(ctx context.Context) error {
		var crds apiextensionsv1.CustomResourceDefinitionList
		if err := c.Client.List(ctx, &crds); err != nil {
			return err
		}
		for _, crd := range crds.Items {
			kind := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
			if _, err := c.Client.RESTMapper().RESTMapping(kind); err != nil {
				return fmt.Errorf("CustomResourceDefinition %s: %w", crd.Name, err)
			}
		}
		return nil
	})
}

// retryCRDDeletions makes the API server go on with the deletions of CRDs that it has forgotten, until stop is closed.
//
// The server's first attempt to delete a CRD's resources fails if their watch cache is still starting. It records that in
// the Terminating condition, and tries again within milliseconds. If its own cache of CRDs is behind by then, it meets a
// conflict and drops the work, and a change of only that condition does not bring it back. The CRD would stay until the
// next resync, five minutes later. Any other change does bring it back, so this sets an annotation. It removes no
// finalizer: a resource that has one still blocks its CRD.
func retryCRDDeletions(admin client.Client, stop <-chan struct{}) {
	// A version is changed only once it has been seen twice, because a change also makes an attempt in progress start again.
	seen := sets.New[string]()
	wait.UntilWithContext(wait.ContextForChannel(stop), func(ctx context.Context) {
		var crds metav1.PartialObjectMetadataList
		crds.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinitionList"))
		if admin.List(ctx, &crds) != nil {
			return
		}
		for _, crd := range crds.Items {
			if crd.DeletionTimestamp == nil {
				continue
			}
			if seen.Has(crd.ResourceVersion) {
				patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"example.com/retried-at-version": %q}}}`, crd.ResourceVersion)
				_ = admin.Patch(ctx, &crd, client.RawPatch(types.MergePatchType, patch)) // The next check tries again.
			} else {
				seen.Insert(crd.ResourceVersion)
			}
		}
	}, crdCheckInterval)
}
