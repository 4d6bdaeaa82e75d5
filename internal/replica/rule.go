// Package replica decides which copies should exist, and what they hold. It does no I/O.
//
// A Rule and the state of one source make a Feed. Every question is asked of one
// slot, a name in a namespace of a cluster, so the cost of a new namespace does
// not depend on how many there are. Decide merges what all feeds say of a slot.
package replica

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/ownership"
	"kubeferry.dev/kubeferry/internal/selector"
)

// DefaultGracePeriod is how long a copy outlives its source.
const DefaultGracePeriod = 30 * time.Second

// Ref names an object on the hub.
type Ref struct {
	Kind string
	types.NamespacedName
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

	// Fault is why the rule does nothing: it is suspended or invalid. Its copies then stay as they are.
	Fault error
}

// Matcher picks clusters or namespaces. *selector.Selector is one.
type Matcher interface {
	Matches(name string, labels map[string]string) bool
	// UsesLabels reports whether Matches needs the labels.
	UsesLabels() bool
	// Names returns the names that are spelt out, and whether no other can match.
	Names() (names []string, complete bool)
}

// Target is one set of places, and the shape of the copies there.
type Target struct {
	Clusters, Namespaces Matcher
	CreateNamespace      bool
	v1alpha1.Shape

	CopyLabels, CopyAnnotations selector.Patterns
}

// NameFor returns the name of the copy of a source.
func (t Target) NameFor(source Ref) string {
	return cmp.Or(t.Name, source.Name)
}

func (r *Rule) precedence(other *Rule) int {
	return cmp.Or(r.Created.Compare(other.Created), r.Owner.Compare(other.Owner))
}

// compileTarget checks a target of the API. newClusters compiles its cluster selector.
func compileTarget(spec v1alpha1.Target, home string, newClusters func(*v1alpha1.Selector) (*selector.Selector, error)) (Target, error) {
	t := Target{
		Clusters: selector.Named(v1alpha1.InCluster), Namespaces: selector.Named(cmp.Or(string(spec.Namespace), home)),
		CreateNamespace: spec.CreateNamespace, Shape: spec.Shape,
	}
	var err error
	if spec.Clusters != nil {
		if t.Clusters, err = newClusters(spec.Clusters); err != nil {
			return t, fmt.Errorf("clusters: %w", err)
		}
	}
	if spec.Namespaces != nil {
		if t.Namespaces, err = selector.New(spec.Namespaces); err != nil {
			return t, fmt.Errorf("namespaces: %w", err)
		}
	}
	return t, checkShape(spec.Shape)
}

func checkShape(shape v1alpha1.Shape) error {
	written := map[v1alpha1.DataKey]bool{}
	for _, key := range shape.Keys {
		to := cmp.Or(key.To, key.From)
		if written[to] {
			return fmt.Errorf("keys: %s is written twice", to)
		}
		written[to] = true
	}
	return errors.Join(
		metav1validation.ValidateLabels(shape.Labels, field.NewPath("labels")).ToAggregate(),
		apivalidation.ValidateAnnotations(shape.Annotations, field.NewPath("annotations")).ToAggregate(),
		ownership.CheckKeys(shape.Labels), ownership.CheckKeys(shape.Annotations),
	)
}
