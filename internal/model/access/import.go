package access

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/selector"
)

// TenantTokenLife is the longest lifetime of a token in an untrusted namespace. The namespace's
// users can delete the record of what to revoke, so only expiry reliably ends their access.
const TenantTokenLife = 24 * time.Hour

// ImportGrant is one entry of v1alpha1.AnnotationAllowImports: By=Namespace/Account. All three are patterns.
type ImportGrant struct {
	By, Namespace, Account string
}

// ParseImportGrant parses and validates one entry.
func ParseImportGrant(entry string) (ImportGrant, error) {
	by, remote, _ := strings.Cut(entry, "=")
	namespace, account, _ := strings.Cut(remote, "/")
	g := ImportGrant{By: strings.TrimSpace(by), Namespace: strings.TrimSpace(namespace), Account: strings.TrimSpace(account)}
	if g.By == "" || g.Namespace == "" || g.Account == "" || strings.Contains(account, "/") {
		return g, fmt.Errorf("%q is not of the form <namespace>=<remote namespace>/<account>", entry)
	}
	if _, err := selector.Compile(g.By, g.Namespace, g.Account); err != nil {
		return g, fmt.Errorf("in %q, %w", entry, err)
	}
	return g, nil
}

func (g ImportGrant) String() string {
	return g.By + "=" + g.Namespace + "/" + g.Account
}

func (g ImportGrant) covers(by string, account types.NamespacedName) bool {
	matches := func(pattern, name string) bool {
		compiled, _ := selector.Compile(pattern) // It was checked when it was parsed.
		return compiled.Matches(name)
	}
	return matches(g.By, by) && matches(g.Namespace, account.Namespace) && matches(g.Account, account.Name)
}

// MayImport returns nil if a namespace may have the tokens of an account in a cluster
// with these annotations. A NotAllowed refusal is final; any other error means that the answer is not known.
func (p Policy) MayImport(by, cluster string, annotations map[string]string, account types.NamespacedName) error {
	if p.Trusts(by) {
		return nil
	}
	var invalid error
	for _, entry := range selector.Split(annotations[v1alpha1.AnnotationAllowImports]) {
		grant, err := ParseImportGrant(entry)
		if err != nil {
			invalid = refusal.New(v1alpha1.ReasonInvalidSpec, "the annotation %s of cluster %s is invalid: %v", v1alpha1.AnnotationAllowImports, cluster, err)
		} else if grant.covers(by, account) {
			return nil
		}
	}
	return cmp.Or(invalid, refusal.New(v1alpha1.ReasonNotAllowed,
		"namespace %s may not import ServiceAccount %s from cluster %s; add %[1]s=%[2]s to the annotation %[4]s of its cluster Secret, or run kubeferry bootstrap again with that as one more --allow",
		by, account, cluster, v1alpha1.AnnotationAllowImports))
}
