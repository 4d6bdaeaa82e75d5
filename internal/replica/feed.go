package replica

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/refusal"
)

// Feed is a rule applied to one source, as that source stood at one moment.
type Feed struct {
	*Rule
	Ref Ref
	// Object is the source with its payload. It is nil if Err is set.
	Object client.Object
	// Err is SourceGone if the source is known to be absent. Anything else leaves the copies as they are.
	Err error
	// Ancestors are the objects that the source is a copy of, nearest first.
	Ancestors []Ref
}

// Cluster is a cluster as rules see it.
type Cluster struct {
	Name                string
	Labels, Annotations map[string]string
	// Hub marks the local cluster, under whichever name.
	Hub bool
}

// Slot is a place for one copy, with what is known of it.
type Slot struct {
	Cluster Cluster
	Ref
	// NamespaceObject is nil if the namespace does not exist, or if NamespaceErr says why that is not known.
	NamespaceObject *corev1.Namespace
	NamespaceErr    error
}

// Claim is what one feed says of one slot that it has an interest in.
type Claim struct {
	Feed   *Feed
	Target *Target
	// Err is why the copy cannot be written.
	Err error
	// Excused marks a slot that is reported, but is not missed: a selector swept it up.
	Excused bool
}

// errUnwanted is for a slot that a target does not cover.
var errUnwanted = errors.New("unwanted")

// Claim returns what the feed says of a slot. The first target that covers it counts.
func (f *Feed) Claim(slot Slot) (Claim, bool) {
	if f.Fault != nil || slot.Cluster.Hub && slot.Ref == f.Ref {
		return Claim{}, false
	}
	for i := range f.Targets {
		target := &f.Targets[i]
		if target.NameFor(f.Ref) != slot.Name || !target.Clusters.Matches(slot.Cluster.Name, slot.Cluster.Labels) {
			continue
		}
		names, _ := target.Namespaces.Names()
		named := slices.Contains(names, slot.Namespace) && !target.Namespaces.UsesLabels()
		err := target.covers(slot, named)
		if errors.Is(err, errUnwanted) {
			continue
		}
		claim := Claim{Feed: f, Target: target, Err: err, Excused: !named && refusal.Is(err, v1alpha1.ReasonNamespaceMissing)}
		if claim.Err == nil {
			claim.Err = f.usable(slot)
		}
		return claim, true
	}
	return Claim{}, false
}

// covers returns nil if the target wants a copy in the slot's namespace. named says that it spells the namespace out.
func (t *Target) covers(slot Slot, named bool) error {
	namespace := slot.NamespaceObject
	switch {
	case slot.NamespaceErr != nil && t.Namespaces.UsesLabels():
		return slot.NamespaceErr
	case slot.NamespaceErr != nil && t.Namespaces.Matches(slot.Namespace, nil), namespace == nil && named && t.CreateNamespace:
		return nil
	case namespace == nil && named:
		return refusal.New(v1alpha1.ReasonNamespaceMissing,
			"namespace %s does not exist in cluster %s; create it, or set createNamespace", slot.Namespace, slot.Cluster.Name)
	case namespace == nil, !t.Namespaces.Matches(namespace.Name, namespace.Labels):
		return errUnwanted
	case namespace.DeletionTimestamp != nil:
		return refusal.New(v1alpha1.ReasonNamespaceMissing,
			"namespace %s of cluster %s is being deleted; it gets a copy if it is created again", slot.Namespace, slot.Cluster.Name)
	}
	return nil
}

func (f *Feed) usable(slot Slot) error {
	if f.Err == nil && slot.Cluster.Hub && slices.Contains(f.Ancestors, slot.Ref) {
		return refusal.New(v1alpha1.ReasonConflict,
			"%s is itself a copy of %s, so this rule closes a cycle; remove one of the rules", f.Ref, slot.Ref)
	}
	return f.Err
}
