package access

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/selector"
)

// Write describes a rule that wants to write into a namespace.
type Write struct {
	// By is the rule's namespace.
	By string

	Cluster            string
	ClusterAnnotations map[string]string
	// Hub is true for the local cluster, even if it is registered under another name.
	Hub bool

	Namespace string
	// NamespaceObject is nil if the namespace does not exist, or if NamespaceErr says why that is not known.
	NamespaceObject *corev1.Namespace
	NamespaceErr    error
}

// MayWrite returns nil if the write is allowed. A NotAllowed refusal is final; any other error means that the answer is not known.
func (p Policy) MayWrite(w Write) error {
	if p.Trusts(w.By) {
		return nil
	}
	if w.Cluster != v1alpha1.InCluster {
		if err := accepts(w.By, w.ClusterAnnotations, "the cluster Secret of "+w.Cluster); err != nil {
			return err
		}
	}
	switch {
	case w.Namespace == w.By:
		return nil
	case w.Hub && p.Trusts(w.Namespace):
		return refusal.New(v1alpha1.ReasonNotAllowed,
			"namespace %s is trusted, so only rules in a trusted namespace write to it; pull the object from there instead", w.Namespace)
	case w.NamespaceErr != nil:
		return fmt.Errorf("cannot tell whether namespace %s accepts copies from %s: %w", w.Namespace, w.By, w.NamespaceErr)
	}
	var annotations map[string]string
	if w.NamespaceObject != nil {
		annotations = w.NamespaceObject.Annotations
	}
	return accepts(w.By, annotations, fmt.Sprintf("namespace %s of cluster %s", w.Namespace, w.Cluster))
}

func accepts(by string, annotations map[string]string, what string) error {
	var invalid error
	for _, entry := range selector.Split(annotations[v1alpha1.AnnotationAcceptFrom]) {
		pattern, err := selector.Compile(entry)
		if pattern.Matches(by) {
			return nil
		}
		if err != nil {
			invalid = refusal.New(v1alpha1.ReasonInvalidSpec, "the annotation %s on %s is invalid: %v", v1alpha1.AnnotationAcceptFrom, what, err)
		}
	}
	return cmp.Or(invalid, refusal.New(v1alpha1.ReasonNotAllowed,
		"%s does not accept copies from namespace %s; annotate it %s=%[2]s", what, by, v1alpha1.AnnotationAcceptFrom))
}

// MayAdopt reports whether a rule may take over an object that it did not create.
func (p Policy) MayAdopt(w Write) bool {
	return p.Trusts(w.By) || w.Cluster == v1alpha1.InCluster && w.Namespace == w.By
}
