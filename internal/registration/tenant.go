package registration

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// tenantNameRecheck is how often a refused name is checked again, since the namespace that it belongs to may have been deleted or relabelled.
const tenantNameRecheck = 30 * time.Second

// checkTenantName returns an error if a tenant asks for a new name that belongs to another tenant.
//
// The prefix alone does not keep tenants apart: the cluster "a-prod" of namespace "team" and the cluster "prod" of namespace
// "team-a" would both be "team-a-prod". So a name belongs to the longest selected namespace that it starts with.
func (in Input) checkTenantName(c *Candidate) error {
	name := c.Cluster.Name
	if !c.Synchronizer.sourcesAreTenants() {
		return nil
	}
	if last := in.deletedOutput(c); last != nil && last.Name == name {
		return nil // The name is not new: the cluster Secret was deleted by someone else, and is being put back.
	}
	for end := strings.LastIndex(name, "-"); end > len(c.Source.Namespace); end = strings.LastIndex(name[:end], "-") {
		namespace := name[:end]
		switch selected, err := in.selectsNamespace(c.Synchronizer, namespace); {
		case err != nil:
			return &refusal.Error{
				Reason: refusal.ReasonOf(err), RetryAt: in.Now.Add(tenantNameRecheck),
				Message: fmt.Sprintf("Secret %s: it is not known whether the name %q belongs to a namespace %s: %v", c.Source, name, namespace, err),
			}
		case selected:
			return &refusal.Error{
				Reason: v1alpha1.ReasonNameConflict, RetryAt: in.Now.Add(tenantNameRecheck),
				Message: fmt.Sprintf("Secret %s: the name %q belongs to namespace %s, which it starts with; give the cluster another name", c.Source, name, namespace),
			}
		}
	}
	return nil
}

// selectsNamespace reports whether a synchronizer takes sources from a namespace. One that the spec lists by name need not exist yet.
func (in Input) selectsNamespace(s *Synchronizer, name string) (bool, error) {
	if listed, _ := s.Namespaces.Names(); slices.Contains(listed, name) && !s.Namespaces.UsesLabels() {
		return true, nil
	}
	if !s.Namespaces.MatchesName(name) || in.Namespace == nil {
		return false, nil
	}
	namespace, err := in.Namespace(name)
	if namespace == nil {
		return false, err
	}
	return s.Namespaces.Matches(name, namespace.Labels), nil
}
