// Package replication decides which copies should exist, and what they hold. It does no I/O.
//
// A Rule and the state of one source make a Feed. Every question is asked of one
// slot, a name in a namespace of a cluster, so the cost of a new namespace does
// not depend on how many there are. Decide merges what all feeds say of a slot.
package replication

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// DefaultGracePeriod is how long a copy outlives its source.
const DefaultGracePeriod = 30 * time.Second

// Ref names an object on the hub.
type Ref struct {
	Kind string
	types.NamespacedName
}

// RefTo returns the Ref of a source in a namespace.
func RefTo(source v1alpha1.LocalSource, namespace string) Ref {
	return Ref{Kind: cmp.Or(string(source.Kind), kube.Secret.Kind), NamespacedName: types.NamespacedName{Namespace: namespace, Name: source.Name}}
}

func (r Ref) String() string { return r.Kind + " " + r.NamespacedName.String() }

// Rule asks for copies. It is not changed once it is made.
type Rule struct {
	Owner ownership.Owner
	// Resource receives the rule's Events.
	Resource   corev1.ObjectReference
	Generation int64
	Created    time.Time

	// Source is the object to copy. With no name, it stands for each of the owner's cluster Secrets in the namespace.
	Source   Ref
	Targets  []Target
	Adopt    bool
	Deletion ownership.Deletion
	// Fills says that the target is the user's own object. It is never created or deleted, and always needs a grant.
	Fills bool
	// Doubts are asked before each prune. While a part of the rule cannot be read, the rest works and nothing is pruned.
	Doubts []func() error

	// Fault is why the rule does nothing: it is suspended or invalid. Its copies then stay as they are.
	Fault error
}

// Doubt returns why a copy that the rule does not claim might still be meant, or nil.
func (r *Rule) Doubt() (err error) {
	for _, doubt := range r.Doubts {
		err = cmp.Or(err, doubt())
	}
	return err
}

// Reaches reports whether any of the rule's targets covers a cluster.
func (r *Rule) Reaches(cluster Cluster) bool {
	return slices.ContainsFunc(r.Targets, func(t Target) bool { return t.Reaches(cluster) })
}

// Sort returns the sort of the rule's outputs.
func (r *Rule) Sort() string {
	if r.Fills {
		return v1alpha1.OutputPlaceholder
	}
	return v1alpha1.OutputCopy
}

func (r *Rule) precedence(other *Rule) int {
	return cmp.Or(r.Created.Compare(other.Created), r.Owner.Compare(other.Owner))
}
