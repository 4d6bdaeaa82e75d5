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
	"kubeferry.dev/kubeferry/internal/kube/token"
	"kubeferry.dev/kubeferry/internal/model/satoken"
)

const linkPrefix = "kubeferry-link-"

// link is the name of the account that one target has in the source, and of all that belongs to it.
type link string

func (l link) account() types.NamespacedName {
	return types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: string(l)}
}

func (l link) labels() client.MatchingLabels {
	labels := token.MadeByKubeferry()
	labels[v1alpha1.LabelAccount] = kubeconfig.DNSSafe(string(l))
	return labels
}

func (l link) meta(namespace, suffix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: string(l) + suffix, Labels: l.labels()}
}

// roles returns each role followed by its binding.
func (l link) roles(r rights) []client.Object {
	identify := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"namespaces"}, ResourceNames: []string{metav1.NamespaceSystem}, Verbs: []string{"get"}}
	objects := l.role(l.meta(metav1.NamespaceAll, ""), identify)
	for _, namespace := range r.namespaces() {
		objects = append(objects, l.role(l.meta(namespace, ":imports"), r.rulesIn(namespace)...)...)
	}
	return objects
}

func (l link) role(meta metav1.ObjectMeta, rules ...rbacv1.PolicyRule) []client.Object {
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: l.account().Namespace, Name: l.account().Name}}
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: meta.Name}
	if meta.Namespace != metav1.NamespaceAll {
		return []client.Object{&rbacv1.Role{ObjectMeta: meta, Rules: rules}, &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects}}
	}
	ref.Kind = "ClusterRole"
	return []client.Object{&rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects}}
}

// policy returns what holds the link to anchors. RBAC alone would let it delete
// any Secret, or make one that the cluster fills with a token that never expires.
// The server's defaults are spelled out, so that a second run finds nothing to change.
func (l link) policy() []client.Object {
	return []client.Object{
		&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: l.meta("", ""), Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy: new(admissionv1.Fail),
			MatchConstraints: &admissionv1.MatchResources{
				MatchPolicy: new(admissionv1.Equivalent), NamespaceSelector: &metav1.LabelSelector{}, ObjectSelector: &metav1.LabelSelector{},
				ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
					Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Delete},
					Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}, Scope: new(admissionv1.NamespacedScope)},
				}}},
			},
			MatchConditions: []admissionv1.MatchCondition{{Name: "by-the-link", Expression: fmt.Sprintf("request.userInfo.username == %q", satoken.User(l.account()))}},
			Variables:       []admissionv1.Variable{{Name: "secret", Expression: "request.operation == 'DELETE' ? oldObject : object"}},
			Validations: []admissionv1.Validation{{
				Expression: fmt.Sprintf("variables.secret.metadata.name.startsWith(%q) && variables.secret.type == 'Opaque' && "+
					"(!has(variables.secret.data) || size(variables.secret.data) == 0)", v1alpha1.ImportAnchorPrefix),
				Message: "this account may only create and delete empty Opaque Secrets named " + v1alpha1.ImportAnchorPrefix + "*",
				Reason:  new(metav1.StatusReasonForbidden),
			}},
		}},
		&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: l.meta("", ""), Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: string(l), ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}},
	}
}
