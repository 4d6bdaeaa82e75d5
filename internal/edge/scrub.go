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

// draft is an output that is being built from its source.
type draft struct {
	*unstructured.Unstructured
	source              *unstructured.Unstructured
	labels, annotations map[string]string
}

func (d draft) drop(path ...string) { unstructured.RemoveNestedField(d.Object, path...) }

func (d draft) dropAnnotations(prefixes ...string) {
	maps.DeleteFunc(d.annotations, func(key, _ string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
}

// scrub drops the fields that are valid only in the source's cluster, such as allocated addresses.
func scrub(d draft) {
	switch d.source.GroupVersionKind().GroupKind() {
	case Namespace:
		d.drop("spec")
		delete(d.labels, corev1.LabelMetadataName)
	case service:
		scrubService(d)
	case Job:
		scrubJob(d)
	case serviceAccount:
		d.drop("secrets")
		if names := byName(d.Object, "imagePullSecrets"); len(names) > 0 {
			d.annotations[v1alpha1.AnnotationPullSecrets] = strings.Join(slices.Sorted(maps.Keys(names)), ",")
		}
	case secret:
		if stringAt(d.Object, "type") == string(corev1.SecretTypeServiceAccountToken) {
			d.drop("data")
			d.dropAnnotations(corev1.ServiceAccountUIDKey)
			maps.DeleteFunc(d.labels, func(key, _ string) bool { return strings.HasPrefix(key, "kubernetes.io/legacy-token-") })
		}
	case pvc:
		if d.annotations["pv.kubernetes.io/bound-by-controller"] != "" {
			d.drop("spec", "volumeName") // A controller chose the volume, and not the user.
		}
		d.dropAnnotations("pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner")
	case pv:
		d.drop("spec", "claimRef", "uid")
		d.drop("spec", "claimRef", "resourceVersion")
	case pod:
		d.drop("spec", "nodeName")
	case deployment, daemonSet:
		d.dropAnnotations("deployment.kubernetes.io/", "deprecated.daemonset.template.generation")
	case clusterRole:
		if d.Object["aggregationRule"] != nil {
			d.drop("rules") // Each cluster's controller fills them in.
		}
	case validatingWebhooks, mutatingWebhooks:
		for _, webhook := range items(d.Object, "webhooks") {
			d.dropInjectedCA(webhook, "clientConfig", "caBundle")
		}
	case CRD:
		d.dropInjectedCA(d.Object, "spec", "conversion", "webhook", "clientConfig", "caBundle")
	case apiService:
		d.dropInjectedCA(d.Object, "spec", "caBundle")
	}
}

// dropInjectedCA drops the CA bundle at a path if a controller injects it, since the receiving cluster gets its own.
func (d draft) dropInjectedCA(in map[string]any, path ...string) {
	injected := slices.ContainsFunc(slices.Collect(maps.Keys(d.annotations)), func(key string) bool {
		return strings.HasPrefix(key, "cert-manager.io/inject-") || key == "service.beta.openshift.io/inject-cabundle"
	})
	// Older charts set the bundle to Cg==, a line feed, until a real one is injected.
	if bundle := stringAt(in, path...); injected || bundle == "" || bundle == "Cg==" {
		unstructured.RemoveNestedField(in, path...)
	}
}

func scrubService(d draft) {
	if stringAt(d.Object, "spec", "clusterIP") != corev1.ClusterIPNone {
		d.drop("spec", "clusterIP")
		d.drop("spec", "clusterIPs")
	}
	d.drop("spec", "ipFamilies")
	d.drop("spec", "healthCheckNodePort")
	for _, port := range items(d.Object, "spec", "ports") {
		managedFieldsKey := fmt.Sprintf(`k:{"port":%v,"protocol":%q}`, port["port"], port["protocol"])
		if !hasExplicitNodePort(d.source, managedFieldsKey) {
			delete(port, "nodePort")
		}
	}
}

// hasExplicitNodePort reports whether a user set a port's nodePort. One that the server allocated has no field manager.
func hasExplicitNodePort(service *unstructured.Unstructured, port string) bool {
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

// scrubJob drops the selector and labels that the server generated from the Job's UID. It records
// that UID, so that a Job which is recreated upstream can be told from one that has already run.
func scrubJob(d draft) {
	d.dropAnnotations("batch.kubernetes.io/job-tracking")
	d.annotations[v1alpha1.AnnotationJobUID] = string(d.source.GetUID())
	if manual, _, _ := unstructured.NestedBool(d.Object, "spec", "manualSelector"); manual {
		return
	}
	d.drop("spec", "selector")
	for _, key := range []string{"controller-uid", "job-name", batchv1.ControllerUidLabel, batchv1.JobNameLabel} {
		delete(d.labels, key)
		d.drop("spec", "template", "metadata", "labels", key)
	}
}

// Finished reports whether a Job has completed or failed.
func Finished(job *unstructured.Unstructured) bool {
	return slices.ContainsFunc(items(job.Object, "status", "conditions"), func(condition map[string]any) bool {
		return condition["status"] == string(corev1.ConditionTrue) &&
			(condition["type"] == string(batchv1.JobComplete) || condition["type"] == string(batchv1.JobFailed))
	})
}
