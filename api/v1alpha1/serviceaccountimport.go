package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ServiceAccountImport keeps a token for a service account of a registered cluster in the Secret <name>-token.
//
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name goes into a label, so it has at most 63 characters"
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=kubeferry
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.clusterName`
// +kubebuilder:printcolumn:name="Account",type=string,JSONPath=`.spec.name`
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=`.status.expirationTime`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ServiceAccountImport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ServiceAccountImportSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status ServiceAccountImportStatus `json:"status,omitzero"`
}

// Observed returns the part of the status that every kind has.
func (c *ServiceAccountImport) Observed() *Observed { return &c.Status.Observed }

// ServiceAccountImportList is a list of ServiceAccountImports.
//
// +kubebuilder:object:root=true
type ServiceAccountImportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ServiceAccountImport `json:"items"`
}

// ServiceAccountImportSpec names the account, and the token to ask for.
type ServiceAccountImportSpec struct {
	// clusterName is the name of the registered cluster that has the account.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ClusterName string `json:"clusterName"`

	// namespace is the account's namespace in that cluster.
	Namespace NamespaceName `json:"namespace"`

	// name is the account's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// lifetime is the lifetime to request for each token. A token is renewed halfway through the lifetime that the cluster grants. The default is 12h.
	// A namespace that is not trusted gets 24h at most.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('10m') && duration(self) <= duration('876000h')",message="must be a duration from 10m to 876000h"
	// +optional
	Lifetime *metav1.Duration `json:"lifetime,omitempty"`

	// audiences are the token's audiences. The default is the cluster's API server.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	// +optional
	Audiences []string `json:"audiences,omitempty"`

	// suspend stops renewing. The token stays until it expires, or the permission to import it is revoked.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// ServiceAccountImportStatus says where the token is, and how long it lasts.
type ServiceAccountImportStatus struct {
	Observed `json:",inline"`

	// secrets has one entry, which names the Secret, once that Secret holds a token.
	// +kubebuilder:validation:MaxItems=1
	// +optional
	Secrets []SecretName `json:"secrets,omitempty"`

	// expirationTime is when that token expires.
	// +optional
	ExpirationTime *metav1.Time `json:"expirationTime,omitempty"`
}

// SecretName names a Secret in the same namespace.
type SecretName struct {
	// name is the Secret's name.
	Name string `json:"name"`
}

// Names kept from multicluster-service-account, so that its workloads run unchanged.
const (
	// ImportNameKey is the pod annotation that lists the imports to mount, and the label that names an import on its Secret.
	ImportNameKey = "multicluster.admiralty.io/service-account-import.name"
	// LabelImportsEnabled, set to ImportsEnabled on a namespace, sends its pods through the webhook.
	LabelImportsEnabled = "multicluster-service-account"
	ImportsEnabled      = "enabled"
	// ImportMountRoot holds a folder for each import that a pod mounts.
	ImportMountRoot = "/var/run/secrets/admiralty.io/serviceaccountimports"
)

// The data keys of an import's Secret.
const (
	ImportKeyCA        = "ca.crt"
	ImportKeyNamespace = "namespace"
	ImportKeyToken     = "token"
	ImportKeyServer    = "server"
	ImportKeyConfig    = "config"
)

// ImportSecretName returns the name of an import's Secret.
func ImportSecretName(importName string) string {
	return importName + "-token"
}

// ImportAnchorPrefix is the name prefix of the empty Secret, in the imported account's namespace, that an import's tokens are bound to. Deleting it revokes them.
const ImportAnchorPrefix = "kubeferry-import-"
