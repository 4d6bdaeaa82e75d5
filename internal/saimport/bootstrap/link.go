package bootstrap

import (
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/kube/provision"
	"kubeferry.dev/kubeferry/internal/model/satoken"
)

const linkPrefix = "kubeferry-link-"

// owner recognizes the objects of an earlier run.
var owner = provision.Owner{Command: "bootstrap", Label: provision.LabelManagedBy}

// linkAccount returns the link: the ServiceAccount in the source cluster that a target logs in as.
func linkAccount(targetName string) provision.Account {
	name := linkPrefix + targetName
	return provision.Account{
		NamespacedName: types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: name},
		Labels:         map[string]string{v1alpha1.LabelAccount: kubeconfig.DNSSafe(name)},
	}
}

// linkRoles returns each role followed by its binding. The first lets the operator read the UID of kube-system, which identifies the cluster.
func linkRoles(link provision.Account, r rights) []client.Object {
	identify := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"namespaces"}, ResourceNames: []string{metav1.NamespaceSystem}, Verbs: []string{"get"}}
	objects := link.RoleAndBinding(metav1.NamespaceAll, link.Name, identify)
	for _, namespace := range r.namespaces() {
		objects = append(objects, link.RoleAndBinding(namespace, link.Name+":imports", r.rulesIn(namespace)...)...)
	}
	return objects
}

// linkPolicy restricts the link to the empty Secrets that tokens are bound to. RBAC alone would
// let it delete any Secret, or create one that the cluster fills with a token that never expires.
// The server's defaults are spelled out, so that a second run finds nothing to change.
func linkPolicy(link provision.Account) []client.Object {
	return []client.Object{
		&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: link.Meta("", link.Name), Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy: new(admissionv1.Fail),
			MatchConstraints: &admissionv1.MatchResources{
				MatchPolicy: new(admissionv1.Equivalent), NamespaceSelector: &metav1.LabelSelector{}, ObjectSelector: &metav1.LabelSelector{},
				ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
					Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Delete},
					Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}, Scope: new(admissionv1.NamespacedScope)},
				}}},
			},
			MatchConditions: []admissionv1.MatchCondition{{Name: "by-the-link", Expression: fmt.Sprintf("request.userInfo.username == %q", satoken.User(link.NamespacedName))}},
			Variables:       []admissionv1.Variable{{Name: "secret", Expression: "request.operation == 'DELETE' ? oldObject : object"}},
			Validations: []admissionv1.Validation{{
				Expression: fmt.Sprintf("variables.secret.metadata.name.startsWith(%q) && variables.secret.type == 'Opaque' && "+
					"(!has(variables.secret.data) || size(variables.secret.data) == 0)", v1alpha1.ImportAnchorPrefix),
				Message: "this account may only create and delete empty Opaque Secrets named " + v1alpha1.ImportAnchorPrefix + "*",
				Reason:  new(metav1.StatusReasonForbidden),
			}},
		}},
		&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: link.Meta("", link.Name), Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: link.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}},
	}
}
