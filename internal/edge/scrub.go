package edge

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// body is an object on its way to the other side.
type body struct {
	*unstructured.Unstructured
	source              *unstructured.Unstructured
	labels, annotations map[string]string
}

func (b body) drop(path ...string) { unstructured.RemoveNestedField(b.Object, path...) }

func (b body) text(path ...string) string {
	value, _, _ := unstructured.NestedString(b.Object, path...)
	return value
}

func (b body) dropAnnotations(prefixes ...string) {
	maps.DeleteFunc(b.annotations, func(key, _ string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
}

// scrub drops the fields that belong to the cluster which an object lives in.
func scrub(b body) {
	switch b.source.GroupVersionKind().GroupKind() {
	case Namespace:
		b.drop("spec")
		delete(b.labels, corev1.LabelMetadataName)
	case service:
		scrubService(b)
	case Job:
		scrubJob(b)
	case serviceAccount:
		b.drop("secrets")
		if names := byName(b.Object, "imagePullSecrets"); len(names) > 0 {
			b.annotations[v1alpha1.AnnotationPullSecrets] = strings.Join(slices.Sorted(maps.Keys(names)), ",")
		}
	case secret:
		if b.text("type") == string(corev1.SecretTypeServiceAccountToken) {
			b.drop("data")
			b.dropAnnotations(corev1.ServiceAccountUIDKey)
			maps.DeleteFunc(b.labels, func(key, _ string) bool { return strings.HasPrefix(key, "kubernetes.io/legacy-token-") })
		}
	case claim:
		if b.annotations["pv.kubernetes.io/bound-by-controller"] != "" {
			b.drop("spec", "volumeName")
		}
		b.dropAnnotations("pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner")
	case volume:
		b.drop("spec", "claimRef", "uid")
		b.drop("spec", "claimRef", "resourceVersion")
	case pod:
		b.drop("spec", "nodeName")
	case deployment, daemonSet:
		b.dropAnnotations("deployment.kubernetes.io/", "deprecated.daemonset.template.generation")
	case clusterRole:
		if b.Object["aggregationRule"] != nil {
			b.drop("rules")
		}
	case validatingWebhooks, mutatingWebhooks:
		for _, webhook := range items(b.Object, "webhooks") {
			b.dropInjectedCA(webhook, "clientConfig", "caBundle")
		}
	case CRD:
		b.dropInjectedCA(b.Object, "spec", "conversion", "webhook", "clientConfig", "caBundle")
	case apiService:
		b.dropInjectedCA(b.Object, "spec", "caBundle")
	}
}

func (b body) dropInjectedCA(in map[string]any, path ...string) {
	injected := slices.ContainsFunc(slices.Collect(maps.Keys(b.annotations)), func(key string) bool {
		return strings.HasPrefix(key, "cert-manager.io/inject-") || key == "service.beta.openshift.io/inject-cabundle"
	})
	// Cg== is a line feed, the placeholder of older charts.
	if bundle, _, _ := unstructured.NestedString(in, path...); injected || bundle == "" || bundle == "Cg==" {
		unstructured.RemoveNestedField(in, path...)
	}
}

func scrubService(b body) {
	if b.text("spec", "clusterIP") != corev1.ClusterIPNone {
		b.drop("spec", "clusterIP")
		b.drop("spec", "clusterIPs")
	}
	b.drop("spec", "ipFamilies")
	b.drop("spec", "healthCheckNodePort")
	for _, port := range items(b.Object, "spec", "ports") {
		if !chosen(b.source, fmt.Sprintf(`k:{"port":%v,"protocol":%q}`, port["port"], port["protocol"])) {
			delete(port, "nodePort")
		}
	}
}

// chosen reports whether someone asked for a port's node port. One that the server allocated has no manager.
func chosen(service *unstructured.Unstructured, port string) bool {
	for _, entry := range service.GetManagedFields() {
		var fields struct {
			Spec struct {
				Ports map[string]map[string]json.RawMessage `json:"f:ports"`
			} `json:"f:spec"`
		}
		if entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && fields.Spec.Ports[port]["f:nodePort"] != nil {
			return true
		}
	}
	return false
}

func scrubJob(b body) {
	b.dropAnnotations("batch.kubernetes.io/job-tracking")
	b.annotations[v1alpha1.AnnotationJobUID] = string(b.source.GetUID())
	if manual, _, _ := unstructured.NestedBool(b.Object, "spec", "manualSelector"); manual {
		return
	}
	b.drop("spec", "selector")
	for _, key := range []string{"controller-uid", "job-name", batchv1.ControllerUidLabel, batchv1.JobNameLabel} {
		delete(b.labels, key)
		b.drop("spec", "template", "metadata", "labels", key)
	}
}

// Finished reports whether a Job has run to its end.
func Finished(job *unstructured.Unstructured) bool {
	return slices.ContainsFunc(items(job.Object, "status", "conditions"), func(condition map[string]any) bool {
		return condition["status"] == string(corev1.ConditionTrue) &&
			(condition["type"] == string(batchv1.JobComplete) || condition["type"] == string(batchv1.JobFailed))
	})
}
