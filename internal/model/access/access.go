// Package access decides who may read and write where.
//
// The operator can read every Secret and holds the keys to every cluster. These
// rules keep it from lending those rights to whoever can create a resource.
package access

import (
	"strings"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/selector"
)

// Policy is the trust that an installation was started with.
type Policy struct {
	// Namespace is the operator's own.
	Namespace string
	// ArgoCDNamespace is --argocd-namespace.
	ArgoCDNamespace string
	// Trusted is --trusted-namespaces.
	Trusted selector.Patterns
}

// Trusts reports whether objects in a namespace may read and write anywhere.
func (p Policy) Trusts(namespace string) bool {
	return namespace == p.Namespace || namespace == p.ArgoCDNamespace || p.Trusted.Matches(namespace)
}

// Privileged reports whether a label or annotation key gives orders to kubeferry or to Argo CD.
func Privileged(key string) bool {
	return strings.HasPrefix(key, v1alpha1.Prefix) || strings.HasPrefix(key, "argocd.argoproj.io/")
}
