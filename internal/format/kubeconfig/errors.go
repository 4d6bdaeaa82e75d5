package kubeconfig

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// ErrNotKubeconfig means that a Secret holds nothing that the Query asks for: no
// kubeconfig, not the key, or none of the contexts. That is nobody's fault.
var ErrNotKubeconfig = errors.New("not a kubeconfig")

type notKubeconfigError string

func (e notKubeconfigError) Error() string { return string(e) }
func (notKubeconfigError) Unwrap() error   { return ErrNotKubeconfig }

// origin names where a kubeconfig came from, at the start of every message about it.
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

// quote bounds a name from the input, which could otherwise flood a status.
func quote(name string) string {
	return fmt.Sprintf("%.100q", name)
}

func quoteAll(names []string) string {
	const most = 8
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, quote(name))
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(quoted, ", ")
}
