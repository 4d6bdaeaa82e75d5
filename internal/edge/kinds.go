package edge

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kinds that the agent treats specially: other objects wait for Namespaces and CRDs, and a Job must run only once.
var (
	Namespace = schema.GroupKind{Kind: "Namespace"}
	CRD       = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	Job       = schema.GroupKind{Group: "batch", Kind: "Job"}
)

var (
	configMap      = schema.GroupKind{Kind: "ConfigMap"}
	secret         = schema.GroupKind{Kind: "Secret"}
	service        = schema.GroupKind{Kind: "Service"}
	serviceAccount = schema.GroupKind{Kind: "ServiceAccount"}
	pvc            = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	pv             = schema.GroupKind{Kind: "PersistentVolume"}
	pod            = schema.GroupKind{Kind: "Pod"}

	deployment = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	daemonSet  = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}

	clusterRole        = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
	clusterRoleBinding = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRoleBinding"}
	roleBinding        = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "RoleBinding"}

	validatingWebhooks = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"}
	mutatingWebhooks   = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "MutatingWebhookConfiguration"}
	apiService         = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
)

// AppliedLast reports whether a kind is written after all others. A webhook, for example, could block the creation of its own Deployment.
func AppliedLast(kind schema.GroupKind) bool {
	return kind == validatingWebhooks || kind == mutatingWebhooks || kind == apiService
}

// replaceable reports whether an object of a kind holds no state, and so may be deleted and recreated to change an immutable field.
func replaceable(kind schema.GroupKind) bool {
	return slices.Contains([]schema.GroupKind{Job, configMap, secret, service, deployment, daemonSet, roleBinding, clusterRoleBinding}, kind)
}

// RunsPods reports whether a cluster starts containers for an object of a kind.
func RunsPods(kind schema.GroupKind) bool {
	return kind == pod || kind == schema.GroupKind{Kind: "ReplicationController"} || kind.Group == Job.Group || kind.Group == deployment.Group
}

// HasOwnStatus reports whether each API server sets the status of a kind itself, so that it is not synced.
func HasOwnStatus(kind schema.GroupKind) bool {
	return kind == Namespace || kind == CRD || kind == apiService
}
