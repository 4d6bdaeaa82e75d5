package change

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ErrTrimmed means that a decision needs the payload of an object that was given without it. Read the whole object, and decide again.
var ErrTrimmed = errors.New("the object was read without its payload")

// trimmedMark goes in selfLink, a field that servers have stopped setting and that users cannot set.
const trimmedMark = "trimmed"

// SetTrimmed records on obj that its payload was dropped, or never read.
func SetTrimmed(obj metav1.Object) {
	obj.SetSelfLink(trimmedMark)
}

// Trimmed reports whether obj lacks its payload.
func Trimmed(obj metav1.Object) bool {
	return obj.GetSelfLink() == trimmedMark
}
