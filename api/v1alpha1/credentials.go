package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CredentialsMode says how Argo CD logs in to a registered cluster.
//
// +kubebuilder:validation:Enum=Copy;ServiceAccount;AWS;GCP;Azure
type CredentialsMode string

const (
	// ModeCopy copies the kubeconfig's credential into the cluster Secret.
	ModeCopy CredentialsMode = "Copy"
	// ModeServiceAccount uses the kubeconfig's credential to create a ServiceAccount in the cluster, and gives Argo CD its token.
	ModeServiceAccount CredentialsMode = "ServiceAccount"
	// ModeAWS has Argo CD log in to EKS with its own AWS identity.
	ModeAWS CredentialsMode = "AWS"
	// ModeGCP has Argo CD log in to GKE with its own Google identity.
	ModeGCP CredentialsMode = "GCP"
	// ModeAzure has Argo CD log in to AKS with its own Azure identity.
	ModeAzure CredentialsMode = "Azure"
)

// Credentials configures how Argo CD authenticates to each cluster.
type Credentials struct {
	// mode is Copy, the default, ServiceAccount, AWS, GCP or Azure.
	// +optional
	Mode CredentialsMode `json:"mode,omitempty"`

	// serviceAccount is used in mode ServiceAccount.
	// +optional
	ServiceAccount ServiceAccountCredentials `json:"serviceAccount,omitzero"`

	// aws is used in mode AWS. Unset fields are taken from the kubeconfig.
	// +optional
	AWS AWSCredentials `json:"aws,omitzero"`

	// azure is used in mode Azure. Unset fields are taken from the kubeconfig.
	// +optional
	Azure AzureCredentials `json:"azure,omitzero"`
}

// ServiceAccountCredentials describes the account that is created in each cluster. It is never deleted.
type ServiceAccountCredentials struct {
	// namespace is the account's namespace. The default is kube-system.
	// +optional
	Namespace NamespaceName `json:"namespace,omitempty"`

	// name is the account's name. The default is kubeferry-manager.
	// +kubebuilder:validation:MaxLength=200
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	// +optional
	Name string `json:"name,omitempty"`

	// clusterRole is the ClusterRole to bind to the account: cluster-wide, or only in argocd.namespaces if that is set. The default is cluster-admin.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	ClusterRole string `json:"clusterRole,omitempty"`

	// lifetime is the lifetime to request for each token. A token is renewed halfway through the lifetime that the cluster grants. The default is 720h; 0s gives a token that does not expire.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) == duration('0s') || (duration(self) >= duration('10m') && duration(self) <= duration('876000h'))",message="must be 0s, or a duration from 10m to 876000h"
	// +optional
	Lifetime *metav1.Duration `json:"lifetime,omitempty"`
}

// AWSCredentials are the settings of an EKS login.
type AWSCredentials struct {
	// clusterName is the cluster's name in EKS. It is a Go template.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	ClusterName string `json:"clusterName,omitempty"`

	// region is the AWS region of the STS endpoint that the token is signed for.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^([a-z0-9][-a-z0-9]*)?$`
	// +optional
	Region string `json:"region,omitempty"`

	// roleARN is an IAM role to assume before logging in.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^(arn:\S+)?$`
	// +optional
	RoleARN string `json:"roleARN,omitempty"`

	// profile is a profile of the shared AWS configuration.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Profile string `json:"profile,omitempty"`
}

// AzureCredentials are the settings of an AKS login through workload identity.
type AzureCredentials struct {
	// clientID is the client ID of the workload identity.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	ClientID string `json:"clientID,omitempty"`

	// tenantID is the Microsoft Entra tenant ID of the workload identity.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	TenantID string `json:"tenantID,omitempty"`
}
