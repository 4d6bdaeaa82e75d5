package edge

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kinds that others need to come first, or that are followed to their end.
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
	claim          = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	volume         = schema.GroupKind{Kind: "PersistentVolume"}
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

// ComesLast reports whether objects of a kind could block the very objects that they need in order to work.
func ComesLast(kind schema.GroupKind) bool {
	return kind == validatingWebhooks || kind == mutatingWebhooks || kind == apiService
}

// Replaceable reports whether an object of a kind may be deleted and made again, to change what is immutable. It holds no state of its own.
func Replaceable(kind schema.GroupKind) bool {
	return slices.Contains([]schema.GroupKind{Job, configMap, secret, service, deployment, daemonSet, roleBinding, clusterRoleBinding}, kind)
}

// RunsPods reports whether a cluster starts containers for an object of a kind.
func RunsPods(kind schema.GroupKind) bool {
	return kind == pod || kind == schema.GroupKind{Kind: "ReplicationController"} || kind.Group == Job.Group || kind.Group == deployment.Group
}

// HasOwnStatus reports whether each API server keeps the status of a kind itself.
func HasOwnStatus(kind schema.GroupKind) bool {
	return kind == Namespace || kind == CRD || kind == apiService
}
