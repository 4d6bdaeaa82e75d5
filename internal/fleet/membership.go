package fleet

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// Membership decides which Argo CD cluster Secrets make up the fleet: the clusters that the
// operator connects to, and that rules can copy objects to. Its methods do no I/O.
type Membership struct {
	Installation ownership.Installation
	// Namespace is the operator's own. It wins over ArgoCDNamespace if both have a cluster of the same name.
	Namespace, ArgoCDNamespace string
}

// Clusters returns, by name, the clusters that a Fleet would have with these Secrets. They have no connection and no health.
// verified reports whether this installation is known to have written a Secret, which a Fleet learns from MarkVerified.
// The hub, whose name is in-cluster, is part of every fleet, but is returned only if it has a cluster Secret.
func (m Membership) Clusters(secrets []*corev1.Secret, verified func(*corev1.Secret) bool) map[string]Cluster {
	clusters := map[string]Cluster{}
	for _, secret := range slices.SortedFunc(slices.Values(secrets), m.precedence) {
		c, _ := m.decode(secret) // A malformed Secret counts too, so that no other Secret gets its cluster name.
		if _, taken := clusters[c.Name]; !taken && m.isFleetNamespace(secret.Namespace) && m.includes(secret, verified(secret)) {
			clusters[c.Name] = c
		}
	}
	if !kubeconfig.IsInCluster(clusters[v1alpha1.InCluster].Server) {
		delete(clusters, v1alpha1.InCluster) // Ignore a Secret that has the hub's name and another cluster's address.
	}
	return clusters
}

// includes reports whether the fleet connects to a Secret's cluster. verified means that this installation is known to have written it.
func (m Membership) includes(secret *corev1.Secret, verified bool) bool {
	// This installation's own copies of cluster Secrets add no cluster to the fleet.
	if _, copied := m.Installation.Owns(secret, v1alpha1.OutputCopy); copied || !argocd.IsCluster(secret) {
		return false
	}
	// Through Argo CD's API, a user of an Argo CD project can create a cluster Secret for that project, with any server and
	// labels. Rules select clusters by label, so if the fleet included it, they would copy Secrets to that user's server.
	mayBeForged := secret.Namespace == m.ArgoCDNamespace && argocd.HasProject(secret)
	return verified || (m.isFleetNamespace(secret.Namespace) && !mayBeForged)
}

func (m Membership) isFleetNamespace(namespace string) bool {
	return namespace == m.Namespace || namespace == m.ArgoCDNamespace
}

// precedence orders Secrets with the same cluster name: the operator's own namespace first, then the older, then by name.
func (m Membership) precedence(a, b *corev1.Secret) int {
	switch aIsOwn, bIsOwn := a.Namespace == m.Namespace, b.Namespace == m.Namespace; {
	case aIsOwn && !bIsOwn:
		return -1
	case bIsOwn && !aIsOwn:
		return 1
	}
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

func (m Membership) decode(secret *corev1.Secret) (Cluster, error) {
	decoded, err := argocd.Decode(secret)
	c := Cluster{Cluster: decoded, Secret: secret}
	c.Name = cmp.Or(c.Name, secret.Name)
	if _, ours := m.Installation.Owns(secret, v1alpha1.OutputCluster); ours {
		c.Record = cluster.RecordOf(secret)
	}
	return c, err
}
