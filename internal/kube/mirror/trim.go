package mirror

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/model/change"
)

// smallSecretSize is the most that Options.KeepIfSmall keeps of a Secret's values. A kubeconfig with a client certificate has about 6 KiB.
const smallSecretSize = 32 << 10

// trim removes from obj, in place, what the options do not ask to keep. A trimmed object still has its metadata, its type and the keys of its data.
func (m *Mirror) trim(obj client.Object) {
	if !m.opts.ManagedFields {
		// An update without managed fields leaves the server's as they are.
		obj.SetManagedFields(nil)
	}
	switch secret, isSecret := obj.(*corev1.Secret); {
	case m.opts.Keep == nil || m.opts.Keep(obj):
		shareValues(obj)
	case isSecret && m.opts.KeepIfSmall != nil && m.opts.KeepIfSmall(secret):
		dropLongestValues(secret)
	default:
		dropPayload(obj)
	}
}

// dropLongestValues keeps the shortest values that fit in smallSecretSize, such as the name and the server of a cluster Secret.
func dropLongestValues(secret *corev1.Secret) {
	byLength := func(a, b string) int { return cmp.Compare(len(secret.Data[a]), len(secret.Data[b])) }
	size := 0
	for _, key := range slices.SortedFunc(maps.Keys(secret.Data), byLength) {
		size += len(secret.Data[key])
		if size > smallSecretSize {
			secret.Data[key] = nil
		}
	}
	if size > smallSecretSize {
		change.SetOversized(secret)
		dropPayloadAnnotations(secret)
	}
}

func dropPayload(obj client.Object) {
	change.SetTrimmed(obj)
	dropPayloadAnnotations(obj)
	switch obj := obj.(type) {
	case *corev1.Secret:
		clearValues(obj.Data)
	case *corev1.ConfigMap:
		clearValues(obj.Data)
		clearValues(obj.BinaryData)
	case *rbacv1.Role:
		obj.Rules = nil
	case *rbacv1.RoleBinding:
		obj.Subjects = nil
	}
}

// payloadAnnotations hold a copy of the whole object, including its data.
var payloadAnnotations = []string{corev1.LastAppliedConfigAnnotation, "kapp.k14s.io/original", "objectset.rio.cattle.io/applied"}

func dropPayloadAnnotations(obj client.Object) {
	if annotations := obj.GetAnnotations(); len(annotations) > 0 {
		for _, key := range payloadAnnotations {
			delete(annotations, key)
		}
		obj.SetAnnotations(annotations)
	}
}

func clearValues[V string | []byte](data map[string]V) {
	var empty V
	for key := range data {
		data[key] = empty
	}
}
