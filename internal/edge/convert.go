package edge

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// Convert returns what a source should be on the other side, less its status, and
// a digest of that. The digest is salted with the source's UID, as it may cover a Secret's data.
func (p Plan) Convert(source *unstructured.Unstructured, kind schema.GroupVersionKind, key types.NamespacedName) (*unstructured.Unstructured, string, error) {
	obj := &unstructured.Unstructured{Object: map[string]any{}}
	for field, value := range source.Object {
		if field != "metadata" && field != "status" {
			obj.Object[field] = runtime.DeepCopyJSONValue(value)
		}
	}
	obj.SetGroupVersionKind(kind)
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)

	labels, annotations := p.travelling(source.GetLabels()), p.travelling(source.GetAnnotations())
	if p.Direction == v1alpha1.SyncUp {
		labels[v1alpha1.LabelEdge] = p.Edge
	}
	annotations[v1alpha1.AnnotationSyncedKind] = kind.GroupKind().String()
	scrub(body{Unstructured: obj, source: source, labels: labels, annotations: annotations})
	obj.SetLabels(labels)
	obj.SetAnnotations(annotations)
	if _, group, _ := strings.Cut(key.Name, "."); kind.GroupKind() == CRD && key.Name != source.GetName() {
		if err := unstructured.SetNestedField(obj.Object, group, "spec", "group"); err != nil {
			return nil, "", err
		}
	}

	digest := sha256.New()
	digest.Write([]byte(source.GetUID()))
	err := json.NewEncoder(digest).Encode(obj.Object)
	return obj, hex.EncodeToString(digest.Sum(nil)[:12]), err
}

// travelling drops the markers of whichever kubeferry made the source. Going up it also drops what
// would get an object pruned by a tool there. Going down that stays, since charts select on it.
func (p Plan) travelling(set map[string]string) map[string]string {
	kept := make(map[string]string, len(set))
	for key, value := range set {
		if key != corev1.LastAppliedConfigAnnotation && !ownership.IsMarker(key) && (p.Direction == v1alpha1.SyncDown || !ownership.Tracks(key)) {
			kept[key] = value
		}
	}
	return kept
}

// KeepLocal carries over to want what was added to existing inside a list, which would otherwise be replaced whole.
func KeepLocal(want, existing *unstructured.Unstructured) {
	switch want.GroupVersionKind().GroupKind() {
	case serviceAccount:
		brought := strings.Split(existing.GetAnnotations()[v1alpha1.AnnotationPullSecrets], ",")
		wanted := byName(want.Object, "imagePullSecrets")
		list, _ := want.Object["imagePullSecrets"].([]any)
		present := byName(existing.Object, "imagePullSecrets")
		for _, name := range slices.Sorted(maps.Keys(present)) {
			if wanted[name] == nil && !slices.Contains(brought, name) {
				list = append(list, maps.Clone(present[name]))
			}
		}
		if len(list) > 0 {
			want.Object["imagePullSecrets"] = list
		}
	case validatingWebhooks, mutatingWebhooks:
		present := byName(existing.Object, "webhooks")
		for name, webhook := range byName(want.Object, "webhooks") {
			bundle, _, _ := unstructured.NestedString(present[name], "clientConfig", "caBundle")
			if own, _, _ := unstructured.NestedString(webhook, "clientConfig", "caBundle"); own == "" && bundle != "" {
				_ = unstructured.SetNestedField(webhook, bundle, "clientConfig", "caBundle") // It has a clientConfig, or it would not have been stored.
			}
		}
	}
}

// Outgrows reports whether want cannot be reached by updating existing, although the server would not refuse that: a headless Service stays so.
func Outgrows(want, existing *unstructured.Unstructured) bool {
	if existing == nil || want.GroupVersionKind().GroupKind() != service {
		return false
	}
	have, wanted := body{Unstructured: existing}, body{Unstructured: want}
	return have.text("spec", "clusterIP") == corev1.ClusterIPNone && wanted.text("spec", "clusterIP") == "" &&
		wanted.text("spec", "type") != string(corev1.ServiceTypeExternalName)
}

// items returns the objects in a list, not copied.
func items(obj map[string]any, path ...string) (found []map[string]any) {
	value, _, _ := unstructured.NestedFieldNoCopy(obj, path...)
	list, _ := value.([]any)
	for _, item := range list {
		if fields, ok := item.(map[string]any); ok {
			found = append(found, fields)
		}
	}
	return found
}

func byName(obj map[string]any, path ...string) map[string]map[string]any {
	found := map[string]map[string]any{}
	for _, item := range items(obj, path...) {
		if name, ok := item["name"].(string); ok {
			found[name] = item
		}
	}
	return found
}
