package replication

import (
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// A placeholder is a user's own object, whose annotations ask to have it filled from a source. kubeferry never creates or deletes one.

// CheckPlaceholderType returns a warning if a placeholder holds registry credentials, and has a type that makes the kubelet ignore them.
func CheckPlaceholderType(source, placeholder change.Object) error {
	from, isSecret := source.(*corev1.Secret)
	to, _ := placeholder.(*corev1.Secret)
	isPullSecret := isSecret && (from.Type == corev1.SecretTypeDockerConfigJson || from.Type == corev1.SecretTypeDockercfg)
	if !isPullSecret || to == nil || from.Type == to.Type {
		return nil
	}
	return refusal.New(v1alpha1.ReasonTypeMismatch,
		"Secret %s/%s is filled, but cannot be used to pull images, since its type is %s; create it again with the type %s", to.Namespace, to.Name, to.Type, from.Type)
}

// filledFromDeleted is called when source does not exist and no grant covers it. It reports whether the rule's placeholder was
// filled from that source, under a grant that may have been in the source's annotations, and so was deleted along with it.
func (d Decider) filledFromDeleted(rule *Rule, source Ref) bool {
	if !rule.Placeholder {
		return false
	}
	ref, _ := AnnotatedObject(rule.Owner)
	placeholder, _ := d.Hub.Object(ref)
	if placeholder == nil {
		return false
	}
	mark, filled := d.MarkOf(placeholder)
	return filled && mark.Source == source.NamespacedName && outlivesSource(mark)
}
