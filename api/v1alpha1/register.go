package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Group is the API group, and the prefix of kubeferry's labels and annotations.
const Group = "kubeferry.dev"

// The kinds of this group.
const (
	KindSecretSynchronizer      = "SecretSynchronizer"
	KindReplicationConfig       = "ReplicationConfig"
	KindReplicationSourceConfig = "ReplicationSourceConfig"
	KindReplicationTargetConfig = "ReplicationTargetConfig"
	KindServiceAccountImport    = "ServiceAccountImport"
	KindEdgeSyncConfig          = "EdgeSyncConfig"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: Group, Version: "v1alpha1"}

// AddToScheme registers every kind of this API.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&SecretSynchronizer{}, &SecretSynchronizerList{},
		&ReplicationConfig{}, &ReplicationConfigList{},
		&ReplicationSourceConfig{}, &ReplicationSourceConfigList{},
		&ReplicationTargetConfig{}, &ReplicationTargetConfigList{},
		&ServiceAccountImport{}, &ServiceAccountImportList{},
		&EdgeSyncConfig{}, &EdgeSyncConfigList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
