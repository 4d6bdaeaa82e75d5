package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Pattern is an RE2 expression that must match a whole name. "*" alone matches every name.
//
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=1000
// +kubebuilder:validation:XValidation:rule="self == '*' || !self.matches('^[*]|[-/][*]')",message="this is a glob, not a pattern: write kube-.* for kube-*"
type Pattern string

// Selector selects namespaces, clusters or Secrets. An object must match every field that is set.
//
// +kubebuilder:validation:XValidation:rule="(has(self.names) && size(self.names) > 0) || (has(self.exclude) && size(self.exclude) > 0) || (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="an empty selector is refused: say names: ['*'] for everything"
type Selector struct {
	// names are patterns, one of which must match.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	// +optional
	Names []Pattern `json:"names,omitempty"`

	// exclude are patterns, none of which may match.
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Exclude []Pattern `json:"exclude,omitempty"`

	// matchLabels are labels that must all be present, with these values.
	// +kubebuilder:validation:MaxProperties=64
	// +optional
	MatchLabels map[string]string `json:"matchLabels,omitempty"`

	// matchExpressions are requirements on labels, as in a Kubernetes label selector.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:XValidation:rule="self.operator in ['In', 'NotIn', 'Exists', 'DoesNotExist']",message="operator must be In, NotIn, Exists or DoesNotExist"
	// +optional
	MatchExpressions []metav1.LabelSelectorRequirement `json:"matchExpressions,omitempty"`
}
