package cluster

import (
	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/selector"
)

// SecretSet describes the cluster Secrets that one SecretSynchronizer writes, for the features that use them as sources.
type SecretSet struct {
	Resource *v1alpha1.SecretSynchronizer
	// Namespace is where the cluster Secrets are.
	Namespace string
	// Annotations matches the annotation keys that the spec puts on them.
	Annotations selector.Patterns
	Deletion    ownership.Deletion
	// Fault is why the synchronizer is not running, or nil.
	Fault error
}
