package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ReplicationTargetConfig copies an object into its own namespace. A source in another namespace needs a grant, such as a ReplicationSourceConfig.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=kubeferry
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=`.spec.source.name`
// +kubebuilder:printcolumn:name="Wanted",type=integer,JSONPath=`.status.wanted`
// +kubebuilder:printcolumn:name="Replicated",type=integer,JSONPath=`.status.replicated`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ReplicationTargetConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ReplicationTargetConfigSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status ReplicationStatus `json:"status,omitzero"`
}

// Observed returns the part of the status that every kind has.
func (c *ReplicationTargetConfig) Observed() *Observed { return &c.Status.Observed }

// ReplicationTargetConfigList is a list of ReplicationTargetConfigs.
//
// +kubebuilder:object:root=true
type ReplicationTargetConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ReplicationTargetConfig `json:"items"`
}

// ReplicationTargetConfigSpec names one source, and the copies to make of it.
//
// +kubebuilder:validation:XValidation:rule="self.source.kind in ['Secret', 'ConfigMap'] || !has(self.targets) || self.targets.all(t, !has(t.keys))",message="keys is only for a Secret or a ConfigMap"
// +kubebuilder:validation:XValidation:rule="self.source.kind == 'Secret' || !has(self.targets) || self.targets.all(t, !has(t.type))",message="type is only for a Secret"
type ReplicationTargetConfigSpec struct {
	// source is the object to copy.
	Source NamespacedSource `json:"source"`

	// targets are the copies, in this resource's namespace. The default is one, with the source's name.
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Targets []Shape `json:"targets,omitzero"`

	Upkeep `json:",inline"`
}

// NamespacedSource names an object in any namespace.
type NamespacedSource struct {
	LocalSource `json:",inline"`

	// namespace is the object's namespace. The default is this resource's.
	// +optional
	Namespace NamespaceName `json:"namespace,omitempty"`
}
