package change

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// partlyForeign reports whether obj was someone else's object, and still holds something that is not kubeferry's to destroy.
// A copy whose markers have no Notes may have been adopted, so it counts if it has keys that kubeferry did not write.
func partlyForeign(obj Object, notes ownership.Notes, mark ownership.Mark) bool {
	if !notes.Adopted && (mark.Output != v1alpha1.OutputCopy || notes.Permit != "") {
		return false
	}
	switch obj.(type) {
	case *corev1.ServiceAccount:
		if notes.Adopted {
			return true // Its tokens would go with it.
		}
	case *corev1.Secret, *corev1.ConfigMap:
	default:
		return false
	}
	return slices.ContainsFunc(fieldsOf(obj).Keys, func(key string) bool { return !slices.Contains(mark.Keys, key) })
}

// withdraw returns the change that takes all that kubeferry wrote out of an object, and hands the rest back.
func (p Planner) withdraw(existing Object) Change {
	c := p.Release(existing)
	empty := emptied(existing, c.Mark.Keys)
	mergeMetadata(c.Object, empty, c.Mark.Written)
	if diff, _ := mergeContent(c.Object, empty, c.Mark.Keys, true); diff == incompatible {
		c.Action = Recreate // The keys of an immutable object go in no other way.
	}
	return c
}
