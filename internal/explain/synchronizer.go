package explain

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
)

const checkOperator = "if that lasts, check that the operator is running"

var errCRDsMissing = refusal.New(ReasonCRDsMissing,
	"kubeferry's CRDs are not installed in this cluster; check --context, or run kubectl apply -k config/default")

// synchronizer is a SecretSynchronizer as the operator would compile it.
type synchronizer struct {
	*registration.Synchronizer
}

// synchronizers are those that the user may list.
type synchronizers struct {
	all  []synchronizer
	read scope
}

func (v *view) listSynchronizers(ctx context.Context, where scope) (synchronizers, error) {
	resources, read, err := query[*v1alpha1.SecretSynchronizer]{empty: &v1alpha1.SecretSynchronizerList{}}.list(ctx, v, where)
	if meta.IsNoMatchError(err) {
		return synchronizers{}, errCRDsMissing
	}
	if err != nil {
		return synchronizers{}, err
	}
	if !read.covers(where) {
		v.miss("%s, so some may be missing", read.limit("SecretSynchronizers"))
	}
	found := synchronizers{read: read}
	for _, resource := range resources {
		found.all = append(found.all, v.compile(resource))
	}
	slices.SortFunc(found.all, func(a, b synchronizer) int { return a.Owner.Compare(b.Owner) })
	return found, nil
}

// policyFor returns the trust to compile a resource by. ready is its current condition, if any.
func (v *view) policyFor(namespace string, ready *metav1.Condition) access.Policy {
	policy := v.settings.Policy()
	if v.settings.Installation == "" && ready != nil && ready.Reason != string(v1alpha1.ReasonNotAllowed) {
		// The flags are not known, but the operator has shown that it accepts the spec.
		policy.Trusted = policy.Trusted.Or(namespace)
	}
	return policy
}

func (v *view) compile(resource *v1alpha1.SecretSynchronizer) synchronizer {
	s := registration.Compile(resource, v.policyFor(resource.Namespace, readyOf(resource, resource.Observed())))
	switch {
	case !v.settings.Watches(resource.Namespace):
		s.Fault = notWatched(resource.Namespace)
	case s.Fault != nil:
	case !v.settings.WatchesSecrets(s.Namespace):
		s.Fault = notWatched(s.Namespace)
	case len(v.settings.WatchNamespaces) > 0 && s.Namespaces.UsesLabels():
		s.Fault = refusal.New(v1alpha1.ReasonNotWatched,
			"spec.source.namespaces selects by label, which is unusable under --watch-namespaces; list the names instead")
	}
	return synchronizer{s}
}

func notWatched(namespace string) error {
	return refusal.New(v1alpha1.ReasonNotWatched, "the operator does not watch namespace %s; add it to --watch-namespaces", namespace)
}

// readyOf returns a resource's Ready condition, or nil if there is none for this generation.
func readyOf(resource metav1.Object, status *v1alpha1.Observed) *metav1.Condition {
	if status.ObservedGeneration != resource.GetGeneration() {
		return nil
	}
	return meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
}

func (ss synchronizers) find(owner ownership.Owner) (synchronizer, bool) {
	i, found := slices.BinarySearchFunc(ss.all, owner, func(s synchronizer, owner ownership.Owner) int { return s.Owner.Compare(owner) })
	if !found {
		return synchronizer{}, false
	}
	return ss.all[i], true
}

// gone reports whether a rule is known not to exist.
func (ss synchronizers) gone(owner ownership.Owner) bool {
	_, found := ss.find(owner)
	return !found && owner.Kind == v1alpha1.KindSecretSynchronizer && ss.read.has(owner.Namespace)
}

func (ss synchronizers) outputNamespaces() (names []string) {
	for _, s := range ss.all {
		names = append(names, s.Namespace)
	}
	return names
}

func (s synchronizer) ref() *Ref { return new(ruleRef(s.Owner)) }

// current reports whether the lists in the status describe this generation. Those of a faulty synchronizer are left over.
func (s synchronizer) current() bool {
	return s.Fault == nil && readyOf(s.Resource, s.Resource.Observed()) != nil
}

func (s synchronizer) targets() []v1alpha1.TargetStatus {
	return cmp.Or(s.Resource.Status.Copies, &v1alpha1.CopiesStatus{}).Targets
}

// entries returns the current status entries for a source. An empty version stands for any.
func (s synchronizer) entries(source types.NamespacedName, version string) (found []v1alpha1.ClusterStatus) {
	for _, entry := range s.Resource.Status.Clusters {
		if s.current() && entry.Source == source.String() && (version == "" || entry.SourceVersion == version) {
			found = append(found, entry)
		}
	}
	return found
}

// overflow is what a list in a status lets one conclude of the entries that it lacks.
type overflow int

const (
	// none: the list is not full.
	none overflow = iota
	// healthy: the list is full, and since problems come first, those cut off have none.
	healthy
	// troubled: the list is full of problems.
	troubled
)

func overflowOf[T any](entries []T, fine func(T) bool) overflow {
	switch {
	case len(entries) < v1alpha1.MaxStatusEntries:
		return none
	case fine(entries[len(entries)-1]):
		return healthy
	}
	return troubled
}

func (s synchronizer) clusterOverflow() overflow {
	return overflowOf(s.Resource.Status.Clusters, func(e v1alpha1.ClusterStatus) bool {
		return e.Reason == v1alpha1.ReasonRegistered && e.Message == ""
	})
}

func verdictOf(err error) Verdict {
	return Verdict{Reason: refusal.ReasonOf(err), Message: err.Error()}
}
