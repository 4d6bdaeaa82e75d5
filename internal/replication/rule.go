package replication

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// DefaultGracePeriod is how long a copy is kept after its source has gone.
const DefaultGracePeriod = 30 * time.Second

// The kinds that hold data, and that any namespace may replicate.
const (
	KindSecret    = "Secret"
	KindConfigMap = "ConfigMap"
)

// Kinds holds the kinds that can be copied, by name.
var Kinds = map[string]schema.GroupVersionKind{
	KindSecret:       corev1.SchemeGroupVersion.WithKind(KindSecret),
	KindConfigMap:    corev1.SchemeGroupVersion.WithKind(KindConfigMap),
	"ServiceAccount": corev1.SchemeGroupVersion.WithKind("ServiceAccount"),
	"Role":           rbacv1.SchemeGroupVersion.WithKind("Role"),
	"RoleBinding":    rbacv1.SchemeGroupVersion.WithKind("RoleBinding"),
}

// Ref names an object of one of the Kinds.
type Ref struct {
	Kind string
	types.NamespacedName
}

// RefTo returns the Ref of a source in a namespace.
func RefTo(source v1alpha1.LocalSource, namespace string) Ref {
	return Ref{Kind: cmp.Or(string(source.Kind), KindSecret), NamespacedName: types.NamespacedName{Namespace: namespace, Name: source.Name}}
}

func (r Ref) String() string { return r.Kind + " " + r.NamespacedName.String() }

// OnHub returns the full name of the object of this name on the hub.
func (r Ref) OnHub() change.Ref { return change.OnHub(Kinds[r.Kind], r.NamespacedName) }

// Rule asks for copies. It is not changed once it is made.
type Rule struct {
	Owner ownership.Owner
	// Resource receives the rule's Events.
	Resource   corev1.ObjectReference
	Generation int64
	Created    time.Time
	// Evidence identifies this version of the rule. It is checked against the server before a copy is destroyed.
	Evidence []change.Evidence

	// Source is the object to copy. A SecretSynchronizer's rule has no Source.Name: it copies each of its cluster Secrets in Source.Namespace.
	Source   Ref
	Targets  []Target
	Adopt    bool
	Deletion ownership.Deletion
	// GraceSet says that the grace period is the rule's own, and not the default.
	GraceSet bool
	// Placeholder says that the rule fills a user's own object, whose annotations ask for that. The object is never
	// created or deleted, and reading a source in another namespace needs a grant even if the rule's namespace is trusted.
	Placeholder bool
	// Checks each return why a part of the rule cannot be read, or nil. The rest of such a rule works, and nothing is pruned.
	Checks []func() error

	// Fault is why the rule does nothing: it is suspended or invalid. Its copies then stay as they are.
	Fault error
}

// Incomplete returns an error if a part of the rule, such as one namespace pattern, cannot be read.
// That part may be meant to select existing copies, so the rule must not prune any.
func (r *Rule) Incomplete() error {
	for _, check := range r.Checks {
		if err := check(); err != nil {
			return refusal.New(v1alpha1.ReasonInvalidAnnotation, "%v", err)
		}
	}
	return nil
}

// Reaches reports whether any of the rule's targets selects a cluster.
func (r *Rule) Reaches(cluster Cluster) bool {
	return slices.ContainsFunc(r.Targets, func(t Target) bool { return t.Reaches(cluster) })
}

// OutputType returns the value of v1alpha1.LabelOutput on the rule's outputs.
func (r *Rule) OutputType() string {
	if r.Placeholder {
		return v1alpha1.OutputPlaceholder
	}
	return v1alpha1.OutputCopy
}

// precedence puts the older rule first, and then goes by name.
func (r *Rule) precedence(other *Rule) int {
	return cmp.Or(r.Created.Compare(other.Created), r.Owner.Compare(other.Owner))
}
