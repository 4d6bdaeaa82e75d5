// Package access decides who may read and write where.
//
// The operator can read every Secret and has credentials for every cluster. These
// checks stop a user who can create a rule from using those rights as their own.
package access

import (
	"strings"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/selector"
)

// Policy lists the namespaces that the operator's flags mark as trusted.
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

// Privileged reports whether a label or annotation key changes the behaviour of kubeferry or Argo CD.
func Privileged(key string) bool {
	return strings.HasPrefix(key, v1alpha1.Prefix) || strings.HasPrefix(key, "argocd.argoproj.io/")
}
