package replication

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// One object's annotations can hold two rules: one that pushes the object elsewhere, and one that fills it from elsewhere, as a
// placeholder. placeholderPrefix tells their owners apart: on a Secret, their kinds are "Secret" and "PlaceholderSecret".
const placeholderPrefix = "Placeholder"

// Annotations is what the annotations of one object ask for, in the dialects of other replication tools.
type Annotations struct {
	// Push copies the object elsewhere, and Pull fills it from elsewhere. Either may be nil.
	Push, Pull *Rule
	// Grants let other namespaces pull the object.
	Grants []access.Grant
	// Warnings name what was ignored, or can have no effect.
	Warnings []string
}

// Dialects translates annotations. annotations.Set is one.
type Dialects interface {
	Read(kind string, obj metav1.Object) Annotations
}

// RuleOf returns the rule that has this owner, or nil.
func (a Annotations) RuleOf(owner ownership.Owner) *Rule {
	if strings.HasPrefix(owner.Kind, placeholderPrefix) {
		return a.Pull
	}
	return a.Push
}

// AnnotationOwners returns the owners of the two rules that an object's annotations may hold.
func AnnotationOwners(ref Ref) (push, pull ownership.Owner) {
	return ownership.Owner{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name},
		ownership.Owner{Kind: placeholderPrefix + ref.Kind, Namespace: ref.Namespace, Name: ref.Name}
}

// AnnotatedObject returns the object whose annotations are an owner's rule. It returns false for one of kubeferry's own resources.
func AnnotatedObject(owner ownership.Owner) (Ref, bool) {
	ref := Ref{Kind: strings.TrimPrefix(owner.Kind, placeholderPrefix), NamespacedName: owner.Key()}
	_, replicable := Kinds[ref.Kind]
	return ref, replicable
}
