package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ReplicationSourceConfig allows other namespaces to copy objects from its namespace, with a ReplicationTargetConfig. It copies nothing itself.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=kubeferry
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Sources",type=string,JSONPath=`.spec.sources[*].name`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ReplicationSourceConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ReplicationSourceConfigSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status ReplicationSourceConfigStatus `json:"status,omitzero"`
}

// Observed returns the part of the status that every kind has.
func (c *ReplicationSourceConfig) Observed() *Observed { return &c.Status.Observed }

// ReplicationSourceConfigList is a list of ReplicationSourceConfigs.
//
// +kubebuilder:object:root=true
type ReplicationSourceConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ReplicationSourceConfig `json:"items"`
}

// ReplicationSourceConfigSpec is a grant: it says who may copy which objects. Removing a permission deletes the copies that depended on it.
type ReplicationSourceConfigSpec struct {
	// sources are the objects that may be copied.
	// +kubebuilder:validation:MaxItems=100
	Sources []GrantedSource `json:"sources"`

	// allowedNamespaces are the namespaces that may copy the sources.
	// +kubebuilder:validation:MaxItems=256
	// +optional
	AllowedNamespaces []AllowedNamespace `json:"allowedNamespaces,omitempty"`

	// suspend stops new data from being copied under this grant. Existing copies are left unchanged.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// GrantedSource is one object that may be copied.
//
// +kubebuilder:validation:XValidation:rule="self.kind in ['Secret', 'ConfigMap'] || !has(self.keys)",message="keys is only for a Secret or a ConfigMap"
type GrantedSource struct {
	LocalSource `json:",inline"`

	// keys are the data keys that may be copied. The default is all of them.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +optional
	Keys []DataKey `json:"keys,omitempty"`
}

// AllowedNamespace selects namespaces that may copy the sources.
type AllowedNamespace struct {
	// name is a pattern for namespace names.
	Name Pattern `json:"name"`
}

// ReplicationSourceConfigStatus says which of the granted objects exist.
type ReplicationSourceConfigStatus struct {
	Observed `json:",inline"`

	// sources has an entry for each entry of spec.sources.
	// +kubebuilder:validation:MaxItems=100
	// +optional
	Sources []GrantedSourceStatus `json:"sources,omitempty"`
}

// GrantedSourceStatus is the state of one granted object.
type GrantedSourceStatus struct {
	LocalSource  `json:",inline"`
	SourceStatus `json:",inline"`
}
