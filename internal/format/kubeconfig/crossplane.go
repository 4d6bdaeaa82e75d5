package kubeconfig

import (
	"cmp"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Crossplane puts these labels on a composite resource and on all that it composes, but not on connection Secrets.
const (
	labelComposite      = "crossplane.io/composite"
	labelClaimName      = "crossplane.io/claim-name"
	labelClaimNamespace = "crossplane.io/claim-namespace"
)

var uid = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// NamedAfterUID reports whether a Crossplane resource controls the Secret, and the Secret's name holds a UID. Crossplane names
// the connection Secret of a claim's composite so, and compositions often do the same for those of their managed resources.
func NamedAfterUID(secret *corev1.Secret) bool {
	fromCrossplane := secret.Type == typeCrossplane || secret.Labels[labelComposite] != ""
	return fromCrossplane && metav1.GetControllerOfNoCopy(secret) != nil && HasUID(secret.Name)
}

// HasUID reports whether a name holds a UID.
func HasUID(name string) bool {
	return uid.MatchString(name)
}

// ReplaceUID returns name with replacement in place of each UID.
func ReplaceUID(name, replacement string) string {
	return uid.ReplaceAllLiteralString(name, replacement)
}

// CompositeName returns the name that a user gave to the claim, or else to the outermost composite, that a Crossplane
// resource is part of. A resource that is part of neither gives its own name. claimNamespace is empty without a claim.
func CompositeName(resource metav1.Object) (name, claimNamespace string) {
	labels := resource.GetLabels()
	return cmp.Or(labels[labelClaimName], labels[labelComposite], resource.GetName()), labels[labelClaimNamespace]
}
