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

// podHandler is the admission handler. A new pod lists ServiceAccountImports in an annotation, and podHandler mounts the Secret of
// each, which holds a token for another cluster.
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
	case refusal.Is(err, v1alpha1.ReasonFailed): // Any unexpected error, such as a failed read. The pod itself may be fine.
		return admission.Errored(http.StatusInternalServerError, err)
	case err != nil:
		return admission.Denied(err.Error())
	}
	return response
}

// admit returns the response that patches a pod. With an error, the pod must not be admitted and the response is to be ignored.
func (h podHandler) admit(ctx context.Context, namespace string, pod *corev1.Pod) (response admission.Response, err error) {
	names, err := importNames(pod)
	if err != nil {
		return response, err
	}
	var warnings []string
	for _, name := range names {
		saImport, err := h.getImport(ctx, types.NamespacedName{Namespace: namespace, Name: name})
		if err != nil {
			return response, err
		}
		warning, err := checkImport(saImport)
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
	var saImport v1alpha1.ServiceAccountImport
	switch err := h.imports.Get(ctx, key, &saImport); {
	case meta.IsNoMatchError(err):
		return nil, refusal.New(v1alpha1.ReasonSourceGone,
			"ServiceAccountImport %s does not exist, nor does its kind; install kubeferry's CRDs and operator, and create it", key)
	case apierrors.IsNotFound(err):
		return nil, refusal.New(v1alpha1.ReasonSourceGone,
			"ServiceAccountImport %s does not exist; create it, or take it out of the pod's annotation %s", key, v1alpha1.ImportNameKey)
	case err != nil:
		return nil, fmt.Errorf("cannot tell whether ServiceAccountImport %s exists; try again: %w", key, err)
	}
	return &saImport, nil
}

// checkImport returns an error if someone else's Secret has the name of the import's Secret, because the pod would mount that one.
// An import that merely has no token yet gets a warning: the kubelet waits for the token before it starts the pod.
func checkImport(saImport *v1alpha1.ServiceAccountImport) (warning string, err error) {
	if hasToken := len(saImport.Status.Secrets) > 0; hasToken {
		return "", nil
	}
	key, reason := client.ObjectKeyFromObject(saImport), string(v1alpha1.ReasonPending)
	if ready := meta.FindStatusCondition(saImport.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		reason = ready.Reason
		if reason == string(v1alpha1.ReasonConflict) {
			return "", refusal.New(v1alpha1.ReasonConflict, "ServiceAccountImport %s has no Secret of its own: %s", key, ready.Message)
		}
	}
	return fmt.Sprintf("ServiceAccountImport %s has no token yet (%s); the pod waits for it", key, reason), nil
}
