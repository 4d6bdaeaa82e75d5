package bootstrap

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/internal/model/access"
)

// rights are the accounts, by namespace, whose tokens the link may ask for. The link is the ServiceAccount that the target logs in
// as. metav1.NamespaceAll stands for every namespace, and anyAccount for every account.
type rights map[string][]string

const anyAccount = "*"

// rightsFor returns the narrowest rights that cover the grants, and a warning for each grant that RBAC cannot express exactly.
func rightsFor(grants []access.ImportGrant) (r rights, warnings []string) {
	r = rights{}
	for _, g := range grants {
		namespaces, exactNamespaces := literalNames(g.Namespace, validation.IsDNS1123Label)
		accounts, exactAccounts := literalNames(g.Account, validation.IsDNS1123Subdomain)
		where, who := "namespace "+strings.Join(namespaces, " and "), "the accounts named "+strings.Join(accounts, " or ")
		if !exactNamespaces {
			namespaces, where = []string{metav1.NamespaceAll}, "every namespace, kube-system included"
		}
		if !exactAccounts {
			accounts, who = []string{anyAccount}, "every account"
		}
		if !exactNamespaces || !exactAccounts {
			warnings = append(warnings, fmt.Sprintf("RBAC has no patterns, so for %s the link may get tokens of %s in %s; use exact names to narrow that", g, who, where))
		}
		for _, namespace := range namespaces {
			r[namespace] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r[namespace], accounts))))
		}
	}
	return r, warnings
}

// literalNames returns the names in a pattern of the form a or a|b. It returns false for any other pattern. A dot is taken literally.
func literalNames(pattern string, validate func(string) []string) ([]string, bool) {
	if strings.HasPrefix(pattern, "(") && strings.HasSuffix(pattern, ")") {
		pattern = pattern[1 : len(pattern)-1]
	}
	names := strings.Split(pattern, "|")
	return names, !slices.ContainsFunc(names, func(name string) bool { return len(validate(name)) > 0 })
}

func (r rights) namespaces() []string {
	return slices.Sorted(maps.Keys(r))
}

func (r rights) covers(namespace string) bool {
	return r[namespace] != nil || r[metav1.NamespaceAll] != nil
}

func (r rights) rulesIn(namespace string) []rbacv1.PolicyRule {
	tokens := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"serviceaccounts/token"}, Verbs: []string{"create"}}
	if !slices.Contains(r[namespace], anyAccount) {
		tokens.ResourceNames = r[namespace]
	}
	boundSecrets := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"create", "delete"}}
	return []rbacv1.PolicyRule{tokens, boundSecrets}
}
