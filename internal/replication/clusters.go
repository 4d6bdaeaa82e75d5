package replication

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// ClusterOf returns a cluster of the fleet as rules see it, apart from whether it is the hub. secret is its cluster Secret, or nil.
func ClusterOf(member cluster.Cluster, record cluster.Record, secret *corev1.Secret) Cluster {
	c := Cluster{Name: member.Name, Labels: member.Labels, UID: record.UID}
	c.Context, c.ContextNamespace = record.TrustedContext()
	if secret != nil {
		c.Secret = types.NamespacedName{Namespace: secret.Namespace, Name: secret.Name}
		c.Registered = secret.CreationTimestamp.Time
	}
	// A change to any other annotation does not concern the rules.
	if patterns, ok := member.Annotations[v1alpha1.AnnotationAcceptFrom]; ok {
		c.Annotations = map[string]string{v1alpha1.AnnotationAcceptFrom: patterns}
	}
	return c
}

// TargetsOtherClusters reports whether the rule can reach any cluster but in-cluster.
func (r *Rule) TargetsOtherClusters() bool {
	return slices.ContainsFunc(r.Targets, func(t Target) bool { return !t.Local() })
}

// NamesCluster reports whether any of the rule's targets lists a cluster by its exact name.
func (r *Rule) NamesCluster(c Cluster) bool {
	return slices.ContainsFunc(r.Targets, func(t Target) bool { return t.Names(c) })
}

// MayWriteTo returns an error if a cluster accepts no copies from the rule, in any namespace.
func (r *Rule) MayWriteTo(c Cluster, policy access.Policy) error {
	// A rule needs the consent of both the cluster and the namespace, except in a namespace with the same
	// name as its own. So ask about that namespace, and the answer depends on the cluster alone.
	ownNamespace := Destination{Cluster: c, Ref: Ref{NamespacedName: r.Owner.Key()}}
	return policy.MayWrite(ownNamespace.WriteBy(r.Owner.Namespace))
}

// MissingFrom returns the names, in order, that the target lists and that no cluster of the fleet has.
func (t *Target) MissingFrom(fleet []Cluster) []string {
	names, _ := t.Clusters.Names()
	missing := sets.New(names...).Delete(v1alpha1.InCluster)
	for _, c := range fleet {
		missing.Delete(c.Name)
		if t.ByContext {
			missing.Delete(c.Context)
		}
	}
	return sets.List(missing)
}

// UnknownCluster is the error for a name that MissingFrom returns.
func UnknownCluster(name string) error {
	return refusal.New(v1alpha1.ReasonUnknownCluster, "the fleet has no cluster %s; register it, or correct the name", name)
}
