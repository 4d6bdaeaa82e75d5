package fleet

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
)

// Follows reports whether a Secret's cluster is dialled. vouched says that the Secret is a registration of this installation.
func (o Options) Follows(secret *corev1.Secret, vouched bool) bool {
	if _, copied := o.Installation.Owns(secret, v1alpha1.OutputCopy); copied || !argocd.IsCluster(secret) {
		return false
	}
	// A project's users can create and label cluster Secrets through Argo CD's API.
	byProjectUser := secret.Namespace == o.ArgoCDNamespace && len(secret.Data[argocd.KeyProject]) > 0
	return vouched || o.holds(secret.Namespace) && !byProjectUser
}

func (o Options) holds(namespace string) bool {
	return namespace == o.Namespace || namespace == o.ArgoCDNamespace
}

// precedence orders the Secrets that claim one name: the operator's own namespace, then the older, then by name.
func (o Options) precedence(a, b *corev1.Secret) int {
	if a.Namespace != b.Namespace {
		if a.Namespace == o.Namespace {
			return -1
		}
		return 1
	}
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}
