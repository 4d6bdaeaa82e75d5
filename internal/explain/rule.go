package explain

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/registration"
	"kubeferry.dev/kubeferry/internal/replication"
)

// rule is a replication rule, with what its status says. A rule in annotations has no status.
type rule struct {
	*replication.Rule
	// ready is nil unless the status describes this generation.
	ready    *metav1.Condition
	reported []v1alpha1.TargetStatus
	// warnings are about the annotations that the rule was read from.
	warnings []string
}

// synchronizer is a SecretSynchronizer as the operator would compile it. Its spec.replicateTo is a rule with the same owner.
type synchronizer struct {
	*registration.Synchronizer
	ready *metav1.Condition
}

// readyOf returns a resource's Ready condition, or nil if there is none for this generation.
func readyOf(resource metav1.Object, status *v1alpha1.Observed) *metav1.Condition {
	if status.ObservedGeneration != resource.GetGeneration() {
		return nil
	}
	return meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
}

// statusIsCurrent reports whether the list in the status can be trusted. That of a suspended or invalid rule is out of date.
func (r *rule) statusIsCurrent() bool         { return r.Fault == nil && r.ready != nil }
func (s *synchronizer) statusIsCurrent() bool { return s.Fault == nil && s.ready != nil }

func (r *rule) annotated() bool {
	_, annotated := replication.AnnotatedObject(r.Owner)
	return annotated
}

func (r *rule) copyNames(source replication.Ref) []string {
	names := sets.New[string]()
	for _, target := range r.Targets {
		names.Insert(target.NameFor(source))
	}
	return sets.List(names)
}

// namedNamespaces returns the namespaces of the hub that the rule lists by name, and whether it can select no others.
func (r *rule) namedNamespaces(source replication.Ref) (sets.Set[string], bool) {
	namespaces, complete := sets.New[string](), true
	for _, target := range r.Targets {
		names, exact := target.NamespacesIn(hubCluster, source).Names()
		namespaces.Insert(names...)
		complete = complete && exact
	}
	return namespaces, complete
}

// entries returns the current status entries for a source. An empty version matches any.
func (s *synchronizer) entries(source types.NamespacedName, version string) []v1alpha1.ClusterStatus {
	return slices.DeleteFunc(slices.Clone(s.Resource.Status.Clusters), func(e v1alpha1.ClusterStatus) bool {
		return !s.statusIsCurrent() || e.Source != source.String() || version != "" && e.SourceVersion != version
	})
}

// truncation says whether a list in a status is cut off, and what is known of the entries that it leaves out.
type truncation int

const (
	notTruncated truncation = iota
	// restHealthy follows from a healthy last entry, because problems are listed first.
	restHealthy
	// restUnknown is for a list that is full of problems.
	restUnknown
)

func truncationOf[T any](entries []T, healthy func(T) bool) truncation {
	switch {
	case len(entries) < v1alpha1.MaxStatusEntries:
		return notTruncated
	case healthy(entries[len(entries)-1]):
		return restHealthy
	}
	return restUnknown
}

func (r *rule) truncation() truncation {
	return truncationOf(r.reported, func(t v1alpha1.TargetStatus) bool { return t.Phase == v1alpha1.ReasonReplicated })
}

func (s *synchronizer) truncation() truncation {
	return truncationOf(s.Resource.Status.Clusters, func(e v1alpha1.ClusterStatus) bool { return e.Reason == v1alpha1.ReasonRegistered && e.Message == "" })
}
