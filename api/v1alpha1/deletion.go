package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// DeletionPolicy says whether a cluster Secret or copy is deleted once it is no longer needed.
//
// +kubebuilder:validation:Enum=Delete;Retain
type DeletionPolicy string

// The deletion policies.
const (
	DeletionPolicyDelete DeletionPolicy = "Delete"
	DeletionPolicyRetain DeletionPolicy = "Retain"
)

// Deletion says what happens to a cluster Secret or copy that is no longer needed.
type Deletion struct {
	// policy is Delete, the default, or Retain.
	// +optional
	Policy DeletionPolicy `json:"policy,omitempty"`

	// gracePeriod is how long to wait before deleting, after the source is gone. The default is 5m for a cluster Secret and 30s for a copy; 0s does not wait.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration such as 30s or 5m, and not negative"
	// +optional
	GracePeriod *metav1.Duration `json:"gracePeriod,omitempty"`

	// limit is the most outputs that are deleted in ten minutes. Taking a label off a cluster Secret counts too. If more are due, all of them are held until they are approved. With 0, every deletion needs approval. The default is the operator's --deletion-limit, or no limit.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Limit *int32 `json:"limit,omitempty"`
}

// EdgeDeletion limits how many objects an edge agent prunes.
type EdgeDeletion struct {
	// limit is the most objects that are pruned in ten minutes, in both directions together. If more are due, all of them are held until they are approved. With 0, every deletion needs approval. The default is the agent's --deletion-limit, or no limit.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Limit *int32 `json:"limit,omitempty"`
}

// DeletionRecord is what kubeferry stores so that a rule's deletion limit also holds over a restart.
type DeletionRecord struct {
	// recent lists the deletions that the limit allowed in the last ten minutes.
	// +kubebuilder:validation:MaxItems=600
	// +optional
	Recent []DeletionBatch `json:"recent,omitempty"`

	// heldUpTo is when the last of the held deletions became due.
	// +optional
	HeldUpTo *metav1.Time `json:"heldUpTo,omitempty"`

	// heldUnder identifies the version of the rule, and the limit, under which they were held.
	// +optional
	HeldUnder string `json:"heldUnder,omitempty"`
}

// DeletionBatch is a number of deletions that were allowed together.
type DeletionBatch struct {
	// time is when they were allowed.
	Time metav1.Time `json:"time"`

	// count is how many they were.
	Count int32 `json:"count"`
}
