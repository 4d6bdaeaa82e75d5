package replication

import (
	"cmp"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// Feed is a rule applied to one source, as that source stood at one moment.
type Feed struct {
	*Rule
	Policy access.Policy
	Ref    Ref
	// Permit has the keys that the rule may read.
	access.Permit
	// Object is the source with its payload. It is nil if Err is set.
	Object client.Object
	// Err is SourceGone if the source is known to be absent. Anything else leaves the copies as they are.
	Err error
	// Ancestors are the objects that the source is a copy of, nearest first.
	Ancestors []Ref
	// Owners are those of the source's owner references that are good in another namespace.
	Owners []metav1.OwnerReference
	// Loaded is when the source was read.
	Loaded time.Time
}

// Cluster is a cluster as rules see it.
type Cluster struct {
	Name                string
	Labels, Annotations map[string]string
	// Hub marks the local cluster, under whichever name.
	Hub bool
	// Departed marks one that has left the fleet, so that its labels are not known.
	Departed bool
	// Context and ContextNamespace are those of the kubeconfig context that it was registered from.
	Context, ContextNamespace string
}

// Slot is a place for one copy, with what is known of it.
type Slot struct {
	Cluster Cluster
	Ref
	// NamespaceObject is nil if the namespace does not exist, or if NamespaceErr says why that is not known.
	NamespaceObject *corev1.Namespace
	NamespaceErr    error
}

// WriteBy returns the wish of a rule in a namespace to write to the slot.
func (s Slot) WriteBy(namespace string) access.Write {
	return access.Write{
		By: namespace, Cluster: s.Cluster.Name, ClusterAnnotations: s.Cluster.Annotations, Hub: s.Cluster.Hub,
		Namespace: s.Namespace, NamespaceObject: s.NamespaceObject, NamespaceErr: s.NamespaceErr,
	}
}

// Claim is what one feed says of one slot that it has an interest in.
type Claim struct {
	Feed   *Feed
	Target *Target
	// Err is why the copy cannot be written.
	Err error
	// Excused marks a slot that is reported, but is not missed: a selector swept it up.
	Excused bool
	// Unnamed marks a slot that a selector swept up and that refuses the rule. Its name is not the rule's to learn.
	Unnamed bool
}

var errUnwelcome = refusal.New(v1alpha1.ReasonNotAllowed,
	"the selectors match namespaces or clusters that do not accept copies from this namespace; narrow them, or have those annotated %s", v1alpha1.AnnotationAcceptFrom)

// errUnwanted is for a slot that a target does not cover.
var errUnwanted = errors.New("unwanted")

// Claim returns what the feed says of a slot. The first target that covers it counts.
func (f *Feed) Claim(slot Slot) (Claim, bool) {
	if f.Fault != nil || slot.Cluster.Hub && slot.Ref == f.Ref {
		return Claim{}, false
	}
	// A target that cannot tell whether it covers the slot gives way to a later one that does.
	var unsure Claim
	for i := range f.Targets {
		target := &f.Targets[i]
		if target.NameFor(f.Ref) != slot.Name || !target.Reaches(slot.Cluster) {
			continue
		}
		namespaces := target.NamespacesIn(slot.Cluster, f.Ref)
		names, _ := namespaces.Names()
		named := slices.Contains(names, slot.Namespace) && !namespaces.UsesLabels()
		err := target.covers(namespaces, slot, named)
		if errors.Is(err, errUnwanted) {
			continue
		}
		claim := Claim{Feed: f, Target: target, Err: err, Excused: !named && refusal.Is(err, v1alpha1.ReasonNamespaceMissing)}
		if err != nil && slot.NamespaceErr != nil {
			unsure = cmp.Or(unsure, claim)
			continue
		}
		refused := f.Policy.MayWrite(slot.WriteBy(f.Owner.Namespace))
		if refusal.Is(refused, v1alpha1.ReasonNotAllowed) && (!named || !target.Names(slot.Cluster)) {
			return Claim{Feed: f, Target: target, Err: errUnwelcome, Unnamed: true}, true
		}
		claim.Err = cmp.Or(claim.Err, refused, f.usable(slot))
		return claim, true
	}
	return unsure, unsure.Feed != nil
}

// covers returns nil if the target wants a copy in the slot's namespace. named says that it spells the namespace out.
func (t *Target) covers(namespaces Matcher, slot Slot, named bool) error {
	namespace := slot.NamespaceObject
	switch {
	case slot.NamespaceErr != nil && namespaces.UsesLabels():
		return slot.NamespaceErr
	case slot.NamespaceErr != nil && namespaces.Matches(slot.Namespace, nil), namespace == nil && named && t.CreateNamespace:
		return nil
	case namespace == nil && named:
		return refusal.New(v1alpha1.ReasonNamespaceMissing,
			"namespace %s does not exist in cluster %s; create it, or set createNamespace", slot.Namespace, slot.Cluster.Name)
	case namespace == nil, !namespaces.Matches(namespace.Name, namespace.Labels):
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
