// Package edge decides what travels between an edge and its upstream, and in what form. It does no I/O.
package edge

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// Wildcard stands for every namespace, or every name.
const Wildcard = "*"

// Ref names an object on one side, in whichever version.
type Ref struct {
	schema.GroupKind
	types.NamespacedName
}

func (r Ref) String() string {
	return r.GroupKind.String() + " " + strings.TrimPrefix(r.NamespacedName.String(), "/")
}

// Plan is one direction of an EdgeSyncConfig.
type Plan struct {
	Edge      string
	Direction v1alpha1.SyncDirection
	Entries   []Entry
	// TargetNamespace is the one namespace that everything goes to, if there is one.
	TargetNamespace string
	Adopt  bool

	conversions []conversion
}

// Entry is a SyncedResource, in the terms of the side that its objects come from.
type Entry struct {
	// Kind has no version where any will do.
	Kind schema.GroupVersionKind
	// Namespace and Name may be Wildcard.
	Namespace, Name string
	Labels          labels.Selector
	Prune           *bool
	// Fault is why the entry cannot be used. What it might cover is then not pruned.
	Fault error
}

// conversion is a v1alpha1.Conversion, turned to face one direction.
type conversion struct{ from, to v1alpha1.ResourceName }

// Compile never fails: what is wrong with an entry is its Fault.
func Compile(config *v1alpha1.EdgeSyncConfig, direction v1alpha1.SyncDirection) Plan {
	p := Plan{Edge: config.Name, Direction: direction, Adopt: config.Spec.Adopt}
	resources := config.Spec.DownSyncedResources
	for _, c := range config.Spec.Conversions {
		p.conversions = append(p.conversions, conversion{from: c.Upstream, to: c.Downstream})
	}
	if direction == v1alpha1.SyncUp {
		resources, p.TargetNamespace = config.Spec.UpSyncedResources, config.Spec.UpSyncNamespace
		for i, c := range p.conversions {
			p.conversions[i] = conversion{from: c.to, to: c.from}
		}
	}
	// A conversion that names an object comes before one for its whole kind.
	slices.SortStableFunc(p.conversions, func(a, b conversion) int { return cmp.Compare(breadth(a.from), breadth(b.from)) })

	for _, resource := range resources {
		p.Entries = append(p.Entries, p.compile(resource))
	}
	return p
}

// IsEmpty reports whether a config lists nothing, in either direction.
func IsEmpty(config *v1alpha1.EdgeSyncConfig) bool {
	return len(config.Spec.DownSyncedResources)+len(config.Spec.UpSyncedResources) == 0
}

func breadth(name v1alpha1.ResourceName) int {
	if named(name.Name) {
		return 0
	}
	return 1
}

func named(name string) bool { return name != "" && name != Wildcard }

func kindOf(name v1alpha1.ResourceName) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: name.Group, Version: name.Version, Kind: name.Kind}
}

func (p Plan) compile(resource v1alpha1.SyncedResource) Entry {
	e := Entry{Kind: kindOf(resource.ResourceName), Namespace: resource.Namespace, Name: cmp.Or(resource.Name, Wildcard), Prune: resource.Prune}
	// An entry that gives the name on the far side means the object that converts to it.
	known := slices.ContainsFunc(p.conversions, func(c conversion) bool { return matches(c.from, e.Kind, e.Namespace, e.Name) })
	if i := slices.IndexFunc(p.conversions, func(c conversion) bool { return matches(c.to, e.Kind, e.Namespace, e.Name) }); i >= 0 && !known {
		e.Kind, e.Name = rename(p.conversions[i].to, p.conversions[i].from, e.Kind, e.Name)
	}
	var err error
	if e.Labels, err = labels.ValidatedSelectorFromSet(resource.MatchLabels); err != nil {
		e.Fault = refusal.New(v1alpha1.ReasonInvalidSpec, "matchLabels: %v", err)
	}
	return e
}

func matches(side v1alpha1.ResourceName, kind schema.GroupVersionKind, namespace, name string) bool {
	return kindOf(side).GroupKind() == kind.GroupKind() && (!named(side.Name) || side.Name == name) && (!named(side.Namespace) || side.Namespace == namespace)
}

func rename(from, to v1alpha1.ResourceName, kind schema.GroupVersionKind, name string) (schema.GroupVersionKind, string) {
	if named(from.Name) && named(to.Name) {
		name = to.Name
	}
	return kindOf(to).GroupKind().WithVersion(cmp.Or(to.Version, kind.Version)), name
}

// Destination returns where an object of an entry goes.
func (p Plan) Destination(e Entry, source types.NamespacedName) Ref {
	kind, to := p.converted(e, source)
	if p.TargetNamespace != "" {
		to = types.NamespacedName{Namespace: p.TargetNamespace, Name: gatheredName(to)}
	}
	return Ref{kind.GroupKind(), to}
}

func (p Plan) converted(e Entry, key types.NamespacedName) (schema.GroupVersionKind, types.NamespacedName) {
	kind := e.Kind
	if i := slices.IndexFunc(p.conversions, func(c conversion) bool { return matches(c.from, kind, key.Namespace, key.Name) }); i >= 0 {
		kind, key.Name = rename(p.conversions[i].from, p.conversions[i].to, kind, key.Name)
	}
	return kind, key
}

// CheckVersion refuses to write an object in a version that it was not read in, unless a conversion says to. The server would drop fields.
func (p Plan) CheckVersion(e Entry, source types.NamespacedName, read string, written schema.GroupVersionKind) error {
	kind, _ := p.converted(e, source)
	if kind.Version == "" && kind.GroupKind() == e.Kind.GroupKind() {
		kind.Version = read
	}
	if kind.Version != "" && kind.Version != written.Version {
		return refusal.New(v1alpha1.ReasonInvalidSpec,
			"%s would be written as %s and not as %s; give every entry of this kind one version that both sides serve", kind.GroupKind(), written.Version, kind.Version)
	}
	return nil
}

// gatheredName keeps apart the objects of several namespaces, none of which has a dot in its name.
func gatheredName(key types.NamespacedName) string {
	name := strings.TrimPrefix(key.Namespace+"."+key.Name, ".")
	if len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := "-" + hex.EncodeToString(sum[:8])
	return strings.TrimRight(name[:validation.DNS1123SubdomainMaxLength-len(suffix)], ".-") + suffix
}

// DestinationKinds returns the kinds that an entry's objects may become.
func (p Plan) DestinationKinds(e Entry) (kinds []schema.GroupVersionKind) {
	for _, c := range p.conversions {
		namespace, name := e.Namespace, e.Name
		if namespace == Wildcard {
			namespace = c.from.Namespace
		}
		if name == Wildcard {
			name = c.from.Name
		}
		if !matches(c.from, e.Kind, namespace, name) {
			continue
		}
		kind, _ := rename(c.from, c.to, e.Kind, name)
		if kinds = append(kinds, kind); matches(c.from, e.Kind, e.Namespace, e.Name) {
			return kinds
		}
	}
	return append(kinds, e.Kind)
}

// Covers reports whether the entry could pick an object of this name.
func (e Entry) Covers(key types.NamespacedName) bool {
	return (!named(e.Namespace) || key.Namespace == "" || e.Namespace == key.Namespace) && (e.Name == Wildcard || e.Name == key.Name)
}

// Ref names the entry in a report.
func (e Entry) Ref() Ref {
	return Ref{e.Kind.GroupKind(), types.NamespacedName{Namespace: e.Namespace, Name: e.Name}}
}

// Scope returns the namespace that an entry is limited to, or metav1.NamespaceAll.
// As for kubectl, a name with no namespace is in the default one. More than that must be said aloud.
func (e Entry) Scope(namespaced bool) (string, error) {
	switch {
	case e.Fault != nil:
		return "", e.Fault
	case !namespaced, e.Namespace == Wildcard:
		return metav1.NamespaceAll, nil
	case e.Namespace == "" && e.Name == Wildcard:
		return "", refusal.New(v1alpha1.ReasonInvalidSpec, `%s is a namespaced kind; give the entry a namespace, or "*" for all`, e.Kind.GroupKind())
	}
	return cmp.Or(e.Namespace, metav1.NamespaceDefault), nil
}

// EntryFor returns the first entry that sends an object.
func (p Plan) EntryFor(kind schema.GroupKind, obj metav1.Object) (Entry, bool) {
	for _, e := range p.Entries {
		scope, err := e.Scope(obj.GetNamespace() != "")
		if err == nil && e.Kind.GroupKind() == kind && (scope == metav1.NamespaceAll || scope == obj.GetNamespace()) &&
			(e.Name == Wildcard || e.Name == obj.GetName()) && e.Labels.Matches(labels.Set(obj.GetLabels())) && p.Takes(e, obj) {
			return e, true
		}
	}
	return Entry{}, false
}

// Takes reports whether an object that an entry covers really travels.
func (p Plan) Takes(e Entry, obj metav1.Object) bool {
	// Controllers hand a parent's labels, and some its annotations, on to its children. A kind may be served in two groups.
	written := schema.ParseGroupKind(obj.GetAnnotations()[v1alpha1.AnnotationSyncedKind])
	if _, synced := ownership.Installation(Installation(p.Edge)).Owns(obj, p.Opposite()); synced && written.Kind == e.Kind.Kind {
		return false // It came from the other side, and would go round for ever.
	}
	if e.Name != Wildcard {
		return true
	}
	switch kind, name := e.Kind.GroupKind(), obj.GetName(); {
	case kind == configMap && name == "kube-root-ca.crt", kind == serviceAccount && name == "default":
		return false
	case kind == service && name == "kubernetes" && obj.GetNamespace() == metav1.NamespaceDefault:
		return false
	case kind == Namespace && (name == metav1.NamespaceDefault || strings.HasPrefix(name, "kube-")):
		return false
	}
	// The edge label is on what any edge has sent up, and on its rights.
	return p.Direction == v1alpha1.SyncUp || obj.GetLabels()[v1alpha1.LabelEdge] == "" && metav1.GetControllerOfNoCopy(obj) == nil
}

// Sort returns the sort of the outputs that this direction makes.
func (p Plan) Sort() string {
	if p.Direction == v1alpha1.SyncUp {
		return v1alpha1.OutputUpSynced
	}
	return v1alpha1.OutputDownSynced
}

// Opposite returns the sort of the outputs that the other direction makes.
func (p Plan) Opposite() string {
	if p.Direction == v1alpha1.SyncUp {
		return v1alpha1.OutputDownSynced
	}
	return v1alpha1.OutputUpSynced
}

// Installation returns the identity under which an edge's agent owns objects, on both sides.
func Installation(edge string) string {
	if id := "edge-" + edge; len(id) <= validation.LabelValueMaxLength {
		return id
	}
	return fmt.Sprintf("edge-%x", sha256.Sum224([]byte(edge)))
}
