package webhook

import (
	"context"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// podHandler is the admission handler. It mounts the imports that a new pod's annotation lists.
type podHandler struct {
	// imports reads without a cache, because an import and its pod are often created together.
	imports client.Reader
}

func (h podHandler) Handle(ctx context.Context, request admission.Request) admission.Response {
	if request.Operation != admissionv1.Create || request.Kind.Kind != "Pod" {
		return admission.Allowed("")
	}
	var pod corev1.Pod
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, fmt.Errorf("reading the pod: %w", err))
	}
	response, err := h.admit(ctx, request.Namespace, &pod)
	switch {
	case refusal.Is(err, v1alpha1.ReasonFailed):
		return admission.Errored(http.StatusInternalServerError, err)
	case err != nil:
		return admission.Denied(err.Error())
	}
	return response
}

func (h podHandler) admit(ctx context.Context, namespace string, pod *corev1.Pod) (response admission.Response, err error) {
	names, err := importNames(pod)
	if err != nil {
		return response, err
	}
	var warnings []string
	for _, name := range names {
		resource, err := h.getImport(ctx, types.NamespacedName{Namespace: namespace, Name: name})
		if err != nil {
			return response, err
		}
		warning, err := checkImport(resource)
		if err != nil {
			return response, err
		}
		if warning != "" {
			warnings = append(warnings, warning)
		}
	}
	patch, err := mountPatch(&pod.Spec, names)
	return admission.Patched("", patch...).WithWarnings(warnings...), err
}

func (h podHandler) getImport(ctx context.Context, key types.NamespacedName) (*v1alpha1.ServiceAccountImport, error) {
	var resource v1alpha1.ServiceAccountImport
	switch err := h.imports.Get(ctx, key, &resource); {
	case meta.IsNoMatchError(err):
		return nil, refusal.New(v1alpha1.ReasonSourceGone,
			"ServiceAccountImport %s does not exist, nor does its kind; install kubeferry's CRDs and operator, and create it", key)
	case apierrors.IsNotFound(err):
		return nil, refusal.New(v1alpha1.ReasonSourceGone,
			"ServiceAccountImport %s does not exist; create it, or take it out of the pod's annotation %s", key, v1alpha1.ImportNameKey)
	case err != nil:
		return nil, fmt.Errorf("cannot tell whether ServiceAccountImport %s exists; try again: %w", key, err)
	}
	return &resource, nil
}

// checkImport only warns if an import has no token yet, because the kubelet waits for the Secret before it
// starts the pod. It refuses the pod if someone else's Secret has that name, since the pod would mount that one.
func checkImport(resource *v1alpha1.ServiceAccountImport) (warning string, err error) {
	if len(resource.Status.Secrets) > 0 {
		return "", nil
	}
	key, reason := client.ObjectKeyFromObject(resource), string(v1alpha1.ReasonPending)
	if ready := meta.FindStatusCondition(resource.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		reason = ready.Reason
		if reason == string(v1alpha1.ReasonConflict) {
			return "", refusal.New(v1alpha1.ReasonConflict, "ServiceAccountImport %s has no Secret of its own: %s", key, ready.Message)
		}
	}
	return fmt.Sprintf("ServiceAccountImport %s has no token yet (%s); the pod waits for it", key, reason), nil
}
