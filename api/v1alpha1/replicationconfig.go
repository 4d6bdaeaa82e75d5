package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ReplicationConfig pushes an object of its own namespace to other namespaces and clusters.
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
type ReplicationConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ReplicationConfigSpec `json:"spec"`
	// +optional
	Status ReplicationStatus `json:"status,omitzero"`
}

// Observed returns the part of the status that every kind has.
func (c *ReplicationConfig) Observed() *Observed { return &c.Status.Observed }

// ReplicationConfigList is a list of ReplicationConfigs.
//
// +kubebuilder:object:root=true
type ReplicationConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ReplicationConfig `json:"items"`
}

// ReplicationConfigSpec names one source, and where its copies go.
//
// +kubebuilder:validation:XValidation:rule="self.source.kind in ['Secret', 'ConfigMap'] || self.targets.all(t, !has(t.keys))",message="keys is only for a Secret or a ConfigMap"
// +kubebuilder:validation:XValidation:rule="self.source.kind == 'Secret' || self.targets.all(t, !has(t.type))",message="type is only for a Secret"
type ReplicationConfigSpec struct {
	// source is the object to copy, in this resource's namespace.
	Source LocalSource `json:"source"`

	// targets say where the copies go. Where two cover one place, the first counts.
	// +kubebuilder:validation:MaxItems=32
	Targets []Target `json:"targets"`

	// copyLabels picks the label keys to take from the source. The default is all, and [] is none. The tracking labels of GitOps tools are never copied.
	// +kubebuilder:validation:MaxItems=64
	// +optional
	CopyLabels []Pattern `json:"copyLabels,omitzero"`

	// copyAnnotations picks the annotation keys to take from the source. The default is none.
	// +kubebuilder:validation:MaxItems=64
	// +optional
	CopyAnnotations []Pattern `json:"copyAnnotations,omitempty"`

	Upkeep `json:",inline"`
}

// Upkeep says how a rule treats what is already there, and what it leaves behind.
type Upkeep struct {
	// adopt takes over someone else's object that has a copy's name, in place. It never takes a source.
	// +optional
	Adopt bool `json:"adopt,omitempty"`

	// deletion governs copies that are no longer wanted. The grace period is for a source that is gone; a changed rule prunes at once.
	// +optional
	Deletion Deletion `json:"deletion,omitzero"`

	// suspend stops all writes. The copies stay as they are, unless a grant is withdrawn.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// SourceKind is a kind that can be copied.
//
// +kubebuilder:validation:Enum=Secret;ConfigMap;Role;RoleBinding;ServiceAccount
type SourceKind string

// LocalSource names an object in a namespace that is known.
type LocalSource struct {
	// kind is Secret, the default, ConfigMap, Role, RoleBinding or ServiceAccount.
	// +kubebuilder:default=Secret
	// +optional
	Kind SourceKind `json:"kind,omitempty"`

	// name is the object's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[^/%\s]+$`
	Name string `json:"name"`
}

// ReplicationStatus is the state of a source and its copies.
type ReplicationStatus struct {
	Observed `json:",inline"`

	// source is unset while the source may not, or cannot, be read.
	// +optional
	Source *SourceStatus `json:"source,omitempty"`

	CopiesStatus `json:",inline"`
}

// SourceStatus says whether a source exists.
type SourceStatus struct {
	// found says that the source exists.
	Found bool `json:"found"`

	// version is its resourceVersion.
	// +optional
	Version string `json:"version,omitempty"`
}
