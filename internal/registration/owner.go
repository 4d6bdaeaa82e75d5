package registration

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
)

// OwnerRef names an object that may be a source's owner. It is in the source's namespace, or cluster-scoped.
type OwnerRef struct {
	schema.GroupKind
	// Version and UID are empty if any version or UID matches.
	Version string
	Name    string
	UID     types.UID
}

// OwnerRefs returns the objects to try, in order: the Cluster API Cluster that the label names, and the Secret's controller.
func OwnerRefs(secret metav1.Object) (refs []OwnerRef) {
	if name := secret.GetLabels()[kubeconfig.LabelClusterName]; name != "" {
		refs = append(refs, OwnerRef{GroupKind: schema.GroupKind{Group: "cluster.x-k8s.io", Kind: "Cluster"}, Name: name})
	}
	if controller := metav1.GetControllerOfNoCopy(secret); controller != nil {
		kind := schema.FromAPIVersionAndKind(controller.APIVersion, controller.Kind)
		// Skip a Secret: it does not represent a cluster, and its author could label the source directly.
		if kind.GroupKind() != corev1.SchemeGroupVersion.WithKind("Secret").GroupKind() {
			refs = append(refs, OwnerRef{GroupKind: kind.GroupKind(), Version: kind.Version, Name: controller.Name, UID: controller.UID})
		}
	}
	return refs
}

// Is reports whether obj, which has the reference's name, also has its UID.
func (r OwnerRef) Is(obj metav1.Object) bool {
	return r.UID == "" || r.UID == obj.GetUID()
}

// Owner is what is known of a source's owner. The zero value means that it has none.
type Owner struct {
	Kind, Name string
	// Object is nil if the owner is absent, Pending or Unreadable.
	Object metav1.Object
	// Fallback is true if the Secret names another owner first, which does not exist.
	Fallback bool
	// Pending is true until the first read has ended.
	Pending bool
	// Unreadable is the cause, if the read failed.
	Unreadable string
}

// NeedsOwner reports whether anything in the spec depends on owners. If not, they are not read.
func (s *Synchronizer) NeedsOwner() bool {
	cluster := s.Resource.Spec.Cluster
	if len(cluster.CopyLabels)+len(cluster.CopyAnnotations) > 0 || s.requiresOwner() {
		return true
	}
	for _, text := range cluster.Labels {
		if usesOwner(text) {
			return true
		}
	}
	return false
}

// requiresOwner reports whether the cluster's name, server, project or login is templated from the owner.
func (s *Synchronizer) requiresOwner() bool {
	spec := s.Resource.Spec
	return usesOwner(spec.Cluster.Name + spec.Cluster.Server + spec.ArgoCD.Project + spec.Credentials.AWS.ClusterName)
}

func usesOwner(template string) bool {
	return strings.Contains(template, ".Owner")
}
