package enroll

import (
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/internal/kube/provision"
)

// policyName is the name of the admission policy, and of its binding, that all edges of an upstream share.
const policyName = "kubeferry-edges"

// statusPolicy stops an edge from changing metadata through the status subresource, which built-in kinds allow.
// With labels or owner references, an edge could change what other edges get, or have an object garbage-collected.
func statusPolicy() []provision.Step {
	meta := metav1.ObjectMeta{Name: policyName, Labels: provision.ManagedLabels()}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*/status"}},
		}}}},
		MatchConditions: []admissionv1.MatchCondition{{
			Name: "by-an-edge", Expression: fmt.Sprintf("request.userInfo.?username.orValue('').startsWith('system:serviceaccount:%s:')", AccountNamespace),
		}},
	}}
	for _, field := range []string{"labels", "annotations", "ownerReferences", "finalizers"} {
		policy.Spec.Validations = append(policy.Spec.Validations, admissionv1.Validation{
			Expression: fmt.Sprintf("object.metadata.?%[1]s == oldObject.metadata.?%[1]s", field),
			Message:    "an edge may not change metadata." + field + " along with a status", Reason: new(metav1.StatusReasonForbidden),
		})
	}
	return []provision.Step{
		provision.Create(policy),
		provision.Create(&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: policyName, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}}),
	}
}
