package change

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ErrTrimmed means that a decision needs the payload of an object that was given without it. Read the whole object, and decide again.
var ErrTrimmed = errors.New("the object was read without its payload")

// These go in selfLink, a field that servers have stopped setting and that users cannot set.
const (
	trimmedMark   = "trimmed"
	oversizedMark = "oversized"
)

// SetTrimmed records on obj that its payload was dropped, or never read.
func SetTrimmed(obj metav1.Object) {
	obj.SetSelfLink(trimmedMark)
}

// Trimmed reports whether obj lacks its payload, or a part of it.
func Trimmed(obj metav1.Object) bool {
	return obj.GetSelfLink() == trimmedMark || Oversized(obj)
}

// SetOversized records on obj that its payload may be needed, and was dropped only because of its size.
func SetOversized(obj metav1.Object) {
	obj.SetSelfLink(oversizedMark)
}

// Oversized reports whether obj is Trimmed only because of its size.
func Oversized(obj metav1.Object) bool {
	return obj.GetSelfLink() == oversizedMark
}
