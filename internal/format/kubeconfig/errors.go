package kubeconfig

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// ErrNotKubeconfig means that a Secret has no kubeconfig, or lacks the key or the contexts that the Query asks for.
// Callers skip such a Secret and do not report it as a problem.
var ErrNotKubeconfig = errors.New("not a kubeconfig")

type notKubeconfigError string

func (e notKubeconfigError) Error() string { return string(e) }
func (notKubeconfigError) Unwrap() error   { return ErrNotKubeconfig }

// origin names the Secret or file that a kubeconfig came from. Every message about the kubeconfig starts with it.
type origin string

func secretOrigin(secret *corev1.Secret) origin {
	return origin("Secret " + strings.TrimPrefix(secret.Namespace+"/"+secret.Name, "/"))
}

func keyOrigin(secret *corev1.Secret, key string) origin {
	return secretOrigin(secret) + origin(", key "+quote(key))
}

func (o origin) sprintf(format string, args ...any) string {
	if o == "" {
		return fmt.Sprintf(format, args...)
	}
	return string(o) + ": " + fmt.Sprintf(format, args...)
}

func (o origin) refuse(reason v1alpha1.Reason, format string, args ...any) error {
	return refusal.New(reason, "%s", o.sprintf(format, args...))
}

func (o origin) invalid(format string, args ...any) error {
	return o.refuse(v1alpha1.ReasonInvalidKubeconfig, format, args...)
}

func (o origin) unsafe(format string, args ...any) error {
	return o.refuse(v1alpha1.ReasonUnsafeKubeconfig, format, args...)
}

func (o origin) missingSection(section string) error {
	return o.invalid("the kubeconfig has no %s; write it again in full", section)
}

func (o origin) pending() error {
	return o.refuse(v1alpha1.ReasonPending, "there is no cluster in it yet; wait for its producer to fill it in")
}

func (o origin) notKubeconfig(format string, args ...any) error {
	return notKubeconfigError(o.sprintf(format, args...))
}

func (o origin) noContextChosen(names []string) error {
	return o.notKubeconfig("spec.source.contexts picks none of its contexts (%s)", quoteAll(names))
}

// quote quotes a name from the input, and limits its length so that it cannot fill a status.
func quote(name string) string {
	return fmt.Sprintf("%.100q", name)
}

func quoteAll(names []string) string {
	const limit = 8
	var quoted []string
	for _, name := range names[:min(len(names), limit)] {
		quoted = append(quoted, quote(name))
	}
	if len(names) > limit {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-limit))
	}
	return strings.Join(quoted, ", ")
}
