package mirror

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/model/change"
)

// trim removes from obj, in place, what the options do not ask to keep. A trimmed object still has its metadata, its type and the keys of its data.
func (m *Mirror) trim(obj client.Object) {
	if !m.opts.ManagedFields {
		// An update without managed fields leaves the server's as they are.
		obj.SetManagedFields(nil)
	}
	if m.opts.Keep == nil || m.opts.Keep(obj) {
		shareValues(obj)
		return
	}
	change.SetTrimmed(obj)
	if annotations := obj.GetAnnotations(); len(annotations) > 0 {
		for _, key := range payloadAnnotations {
			delete(annotations, key)
		}
		obj.SetAnnotations(annotations)
	}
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

func clearValues[V string | []byte](data map[string]V) {
	var empty V
	for key := range data {
		data[key] = empty
	}
}
