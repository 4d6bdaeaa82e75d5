// Package annotations reads the annotations of three other replication tools as replication rules and grants. It does no I/O.
package annotations

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/selector"
	"kubeferry.dev/kubeferry/internal/replication"
)

// dialect is one tool's annotations.
type dialect struct {
	name, prefix string
	// keys are all that the tool knows, without the prefix.
	keys []string
	// rbac says that the tool handles Roles, RoleBindings and ServiceAccounts too.
	rbac bool
	read func(*reader)
	// policy, if set, says in which namespaces patterns are limited.
	policy *access.Policy
}

// Set is the dialects that are turned on.
type Set []dialect

// All has every dialect.
var All = Set{mittwald, kubed, reflector}

// Parse returns the dialects of these names.
func Parse(names []string) (Set, error) {
	for _, name := range names {
		if !slices.Contains(All.Names(), name) {
			return nil, fmt.Errorf("there is no dialect %q; choose from %s", name, strings.Join(All.Names(), ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(All), func(d dialect) bool { return !slices.Contains(names, d.name) }), nil
}

// WithPolicy returns the same dialects, which refuse a pattern in an untrusted namespace if it may backtrack for long.
func (s Set) WithPolicy(policy access.Policy) Set {
	limited := slices.Clone(s)
	for i := range limited {
		limited[i].policy = &policy
	}
	return limited
}

// Names returns the dialects' names.
func (s Set) Names() (names []string) {
	for _, d := range s {
		names = append(names, d.name)
	}
	return names
}

// Mentioned cheaply reports whether obj has an annotation of one of the dialects.
func (s Set) Mentioned(obj metav1.Object) bool {
	for key := range obj.GetAnnotations() {
		if s.has(key) {
			return true
		}
	}
	return false
}

func (s Set) has(key string) bool {
	return slices.ContainsFunc(s, func(d dialect) bool { return strings.HasPrefix(key, d.prefix) })
}

// Same reports whether a and b are versions of one object that yield the same rules and grants, whichever dialects are turned on.
func Same(a, b metav1.Object) bool {
	own := func(obj metav1.Object) map[string]string {
		annotations := maps.Clone(obj.GetAnnotations())
		maps.DeleteFunc(annotations, func(key, _ string) bool { return !All.has(key) })
		return annotations
	}
	return a.GetUID() == b.GetUID() && isCopy(a) == isCopy(b) && maps.Equal(own(a), own(b))
}

// isCopy reports whether obj is a copy. Annotations on a copy are ignored: whoever made one could otherwise act with the rights of the namespace that it landed in.
func isCopy(obj metav1.Object) bool {
	return obj.GetLabels()[v1alpha1.LabelOutput] == v1alpha1.OutputCopy
}

// Read translates the annotations of obj, which is of the given kind.
func (s Set) Read(kind string, obj metav1.Object) replication.Annotations {
	if isCopy(obj) || !s.Mentioned(obj) {
		return replication.Annotations{}
	}
	r := s.read(kind, obj)
	if r.pushes() {
		// Copies do not record which dialect asked for them. So prune none if a dialect that is turned off asks for copies too.
		for _, d := range All {
			if !s.has(d.prefix) && (Set{d}).read(kind, obj).pushes() {
				r.dialect = d
				r.stopPruning(r.warn("*", "asks for copies too, so none is pruned; remove it, or add %s to --annotations", d.name))
			}
		}
	}
	return r.finish()
}

func (s Set) read(kind string, obj metav1.Object) *reader {
	r := &reader{obj: obj, ref: replication.Ref{Kind: kind, NamespacedName: types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}}}
	for _, d := range s {
		r.dialect = d
		for _, key := range slices.Sorted(maps.Keys(obj.GetAnnotations())) {
			if short, ours := strings.CutPrefix(key, d.prefix); ours && !slices.Contains(d.keys, short) {
				_ = r.warn(short, "is not one that %s knows; check its spelling", d.name) // It stops no rule.
			}
		}
		if d.rbac || kind == replication.KindSecret || kind == replication.KindConfigMap {
			d.read(r)
		}
	}
	return r
}

// reader gathers what the dialects find on one object.
type reader struct {
	obj     metav1.Object
	ref     replication.Ref
	dialect dialect

	targets []replication.Target
	// checks each return an error if an annotation could not be read in full, so that targets may lack something. Nothing is pruned then.
	checks []func() error
	// from is the source that the object asks to be filled from. badFrom is set if an annotation that names it is invalid.
	from    *types.NamespacedName
	badFrom error
	result  replication.Annotations
}

// get returns an annotation of the current dialect, without the space that YAML's block scalars leave around it.
func (r *reader) get(key string) (string, bool) {
	value, ok := r.obj.GetAnnotations()[r.dialect.prefix+key]
	return strings.TrimSpace(value), ok
}

// warn records a warning about an annotation of the current dialect, and also returns it as an error.
func (r *reader) warn(key, format string, args ...any) error {
	message := fmt.Sprintf("%s: the annotation %s%s %s", r.ref, r.dialect.prefix, key, fmt.Sprintf(format, args...))
	r.result.Warnings = append(r.result.Warnings, message)
	return invalid(message)
}

// stopPruning keeps the push rule from pruning, if err is not nil.
func (r *reader) stopPruning(err error) {
	if err != nil {
		r.checks = append(r.checks, func() error { return err })
	}
}

// push adds a target in the local cluster.
func (r *reader) push(target replication.Target, namespaces *matcher) {
	target.Clusters, target.Namespaces = selector.Named(v1alpha1.InCluster), namespaces
	r.targets, r.checks = append(r.targets, target), append(r.checks, namespaces.incomplete)
}

// pushes reports whether the annotations ask for copies, or may be meant to.
func (r *reader) pushes() bool {
	return len(r.targets)+len(r.checks) > 0
}

func (r *reader) grant(namespaces *matcher) {
	r.result.Grants = append(r.result.Grants, access.Grant{Covers: namespaces.covers})
}

// refuseGrant adds a grant whose annotation is invalid. It answers err for every namespace, so no new copy is allowed, and no existing one is revoked.
func (r *reader) refuseGrant(err error) {
	r.result.Grants = append(r.result.Grants, access.Grant{Covers: func(string, *corev1.Namespace) (bool, error) { return false, err }})
}

// pull reads an annotation that names a source as namespace/name. The object is then a placeholder: it is filled with that source's data.
func (r *reader) pull(key string) {
	value, ok := r.get(key)
	if !ok {
		return
	}
	namespace, name, _ := strings.Cut(value, "/")
	from := types.NamespacedName{Namespace: strings.TrimSpace(namespace), Name: strings.TrimSpace(name)}
	switch {
	case len(validation.IsDNS1123Label(from.Namespace)) > 0 || from.Name == "" || strings.Contains(from.Name, "/"):
		r.badFrom = r.warn(key, "is %q; write namespace/name", value)
	case from == r.ref.NamespacedName:
		r.badFrom = r.warn(key, "names the object itself; name its source")
	case r.from != nil && *r.from != from:
		r.badFrom = r.warn(key, "names %s, and another annotation names %s; remove one", from, r.from)
	default:
		r.from = &from
	}
}

// finish turns what was gathered into rules.
func (r *reader) finish() replication.Annotations {
	push, pull := replication.AnnotationOwners(r.ref)
	if r.pushes() {
		rule := r.newRule(push)
		rule.Source, rule.Targets, rule.Checks = r.ref, r.targets, r.checks
		r.result.Push = rule
	}
	if r.from != nil || r.badFrom != nil {
		rule := r.newRule(pull)
		rule.Placeholder, rule.Fault, rule.Deletion = true, r.badFrom, ownership.Deletion{Retain: true}
		if r.badFrom == nil {
			rule.Source = replication.Ref{Kind: r.ref.Kind, NamespacedName: *r.from}
			rule.Targets = []replication.Target{{
				Clusters: selector.Named(v1alpha1.InCluster), Namespaces: selector.Named(r.ref.Namespace), Shape: v1alpha1.Shape{Name: r.ref.Name},
			}}
		}
		r.result.Pull = rule
	}
	return r.result
}

func (r *reader) newRule(owner ownership.Owner) *replication.Rule {
	var evidence []change.Evidence
	for _, d := range All {
		evidence = append(evidence, change.SameAnnotations(r.ref.OnHub(), d.prefix, r.obj.GetAnnotations()))
	}
	return &replication.Rule{
		Owner: owner, Evidence: evidence, Resource: Reference(r.ref.Kind, r.obj), Created: r.obj.GetCreationTimestamp().Time,
		Deletion: ownership.DeletionFor(v1alpha1.Deletion{}, replication.DefaultGracePeriod),
	}
}

// Reference returns what the Events about an annotated object are addressed to.
func Reference(kind string, obj metav1.Object) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: replication.Kinds[kind].GroupVersion().String(), Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(),
	}
}
