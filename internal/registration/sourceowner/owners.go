// Package sourceowner reads the objects that own kubeconfig Secrets: the Clusters of Cluster API and Rancher, and Crossplane resources.
package sourceowner

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
)

// findOwner returns the first of a Secret's possible owners that exists or cannot be read. get returns nil for one that does not exist.
func findOwner(secret *corev1.Secret, get func(registration.OwnerRef) (metav1.Object, error)) registration.Owner {
	for _, ref := range registration.OwnerRefs(secret) {
		owner := ref.Owner()
		switch obj, err := get(ref); {
		case refusal.Is(err, v1alpha1.ReasonPending):
			owner.Pending = true
		case apierrors.IsForbidden(err):
			owner.Unreadable, owner.Forbidden = "access to "+ref.String()+" is forbidden", true
		case err != nil:
			owner.Unreadable = err.Error()
		case obj == nil || !ref.Is(obj):
			continue
		default:
			owner.Object = obj
		}
		return owner
	}
	return registration.Owner{}
}

// Read gets a Secret's owner from the server, for commands that keep no watch.
func Read(ctx context.Context, c client.Client, secret *corev1.Secret) registration.Owner {
	return findOwner(secret, func(ref registration.OwnerRef) (metav1.Object, error) {
		mapping, err := c.RESTMapper().RESTMapping(ref.GroupKind)
		if meta.IsNoMatchError(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		var obj metav1.PartialObjectMetadata
		obj.SetGroupVersionKind(mapping.GroupVersionKind)
		if err := c.Get(ctx, types.NamespacedName{Namespace: secret.Namespace, Name: ref.Name}, &obj); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		return &obj, nil
	})
}
