package replication

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// Cluster is a cluster as rules see it.
type Cluster struct {
	Name string
	// Secret is the cluster Secret that the labels and annotations are from. The hub may have none.
	Secret              types.NamespacedName
	Labels, Annotations map[string]string
	// Registered is when the cluster Secret was created.
	Registered time.Time
	// UID is that of the cluster's kube-system namespace, if it is known.
	UID types.UID
	// Hub marks the local cluster, under whichever name.
	Hub bool
	// Removed marks a cluster that has left the fleet, so that its labels are not known.
	Removed bool
	// Context and ContextNamespace are those of the kubeconfig context that it was registered from.
	Context, ContextNamespace string
}

// Alias is another name of a cluster. For example, the hub is "in-cluster", and may also be registered as "prod".
// A copy is kept under the name that it was written under, and is not pruned while a rule wants it under any name.
type Alias struct {
	Cluster
	// Confirmed says that both names have the same server or the same kube-system UID. If it is false, the
	// existing copy's markers are the only sign that this name is an alias, and it may be another cluster's.
	Confirmed bool
	// Connected says that copies of the destination's kind are being reconciled under this name.
	Connected bool
}

// Destination is the place for one copy: a name in a namespace of a cluster.
type Destination struct {
	Cluster Cluster
	Ref
	// NamespaceObject is nil if the namespace does not exist, or if NamespaceErr says why that is not known.
	NamespaceObject *corev1.Namespace
	NamespaceErr    error
}

// WriteBy returns the request of a rule in a namespace to write to the destination.
func (d Destination) WriteBy(namespace string) access.Write {
	return access.Write{
		By: namespace, Cluster: d.Cluster.Name, ClusterAnnotations: d.Cluster.Annotations, Hub: d.Cluster.Hub,
		Namespace: d.Namespace, NamespaceObject: d.NamespaceObject, NamespaceErr: d.NamespaceErr,
	}
}

// isOriginOf reports whether obj, an object of this hub or nil, is a copy that was made from the destination. That happens
// when the destination's cluster runs kubeferry too, and replicates to this hub. Its copies are recognized
// by its default --instance-id, which is the UID of its cluster.
func (d Destination) isOriginOf(obj change.Object) bool {
	if obj == nil || d.Cluster.Hub {
		return false
	}
	mark, marked := ownership.Read(obj)
	return marked && mark.Installation == string(d.Cluster.UID) && mark.Source == d.NamespacedName
}

// evidence lists the labels and accept-from annotations of the destination's namespace and cluster Secret. They
// decide whether a rule selects the destination and may write there, so they are read again before a copy is deleted.
func (d Destination) evidence() (evidence []change.Evidence) {
	addMetadata := func(ref change.Ref, labels, annotations map[string]string) {
		evidence = append(evidence, change.SameLabels(ref, labels), change.SameAnnotations(ref, v1alpha1.AnnotationAcceptFrom, annotations))
	}
	ref := change.Ref{Cluster: d.Cluster.Name, Kind: corev1.SchemeGroupVersion.WithKind("Namespace"), NamespacedName: types.NamespacedName{Name: d.Namespace}}
	if namespace := d.NamespaceObject; namespace != nil {
		addMetadata(ref, namespace.Labels, namespace.Annotations)
	} else if d.NamespaceErr == nil {
		evidence = append(evidence, change.Absent(ref))
	}
	if d.Cluster.Secret.Name != "" {
		addMetadata(change.OnHub(Kinds[KindSecret], d.Cluster.Secret), d.Cluster.Labels, d.Cluster.Annotations)
	}
	return evidence
}
