package ownership

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// Remnant returns what is left of a mark after another tool has replaced all of an output's labels, or all of its
// annotations. The labels hold Installation and Output, and the annotations hold the other fields.
// It returns false if the mark is whole, or if nothing is left of it.
func Remnant(obj metav1.Object) (Mark, bool) {
	if _, annotated := obj.GetAnnotations()[v1alpha1.AnnotationOwner]; !annotated {
		mark := readLabels(obj)
		return mark, mark.Installation != ""
	}
	if readLabels(obj).Installation != "" {
		return Mark{}, false
	}
	return withAnnotations(Mark{}, obj)
}

// Reclaims returns the mark of an output that has lost half of its markers, if the other half
// agrees that it is owner's. Ask it only for a rule that wants to write this very object:
// half of the markers are enough to put the rest back, but never enough to delete anything.
func (i Installation) Reclaims(obj metav1.Object, owner Owner, output string) (Mark, bool) {
	mark, ok := Remnant(obj)
	annotationsAgree := mark.Owner == owner
	labelsAgree := mark.Installation == string(i) && mark.Output == output
	if !ok || (!annotationsAgree && !labelsAgree) {
		return Mark{}, false
	}
	mark.Installation, mark.Output, mark.Owner = string(i), output, owner
	return mark, true
}

// MayOwn reports whether obj has any marker that could be this installation's.
func (i Installation) MayOwn(obj metav1.Object) bool {
	if mark := readLabels(obj); mark.Installation != "" {
		return mark.Installation == string(i)
	}
	_, ok := Remnant(obj)
	return ok
}
