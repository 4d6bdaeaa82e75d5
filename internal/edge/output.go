package edge

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// Source is an object that an entry selects.
type Source struct {
	*unstructured.Unstructured
	Entry Entry
}

// Ref names the source.
func (s Source) Ref() Ref { return RefTo(s.Entry.Kind.GroupKind(), s) }

// ServedKind is how the receiving cluster serves the kind of an output.
type ServedKind struct {
	schema.GroupVersionKind
	Namespaced, HasStatus bool
}

// CreateOnly reports whether a source asks for its output to be created, but never updated.
func (p Plan) CreateOnly(source Source) bool {
	return p.IsDown() && source.GetAnnotations()[v1alpha1.AnnotationDownsyncOverwrite] == "false"
}

// Deletion returns the deletion policy to record on the output of a source.
func (p Plan) Deletion(source Source) ownership.Deletion {
	key := source.Ref().NamespacedName
	return ownership.Deletion{Retain: p.Retains(p.Destination(source.Entry, key).GroupKind, key, source.GetLabels(), true)}
}

// Output returns what to write for a source. existing is the object that has the output's name now, or nil.
func (p Plan) Output(source Source, kind ServedKind, existing *unstructured.Unstructured) (change.Output, error) {
	from := source.Ref()
	to := p.Destination(source.Entry, from.NamespacedName)
	if kind.Namespaced != (to.Namespace != "") {
		return change.Output{}, refusal.New(v1alpha1.ReasonInvalidSpec,
			"only one of %s and %s is namespaced, and a conversion cannot give or take a namespace; convert to a kind of the same scope", from.GroupKind, to.GroupKind)
	}
	if err := p.CheckVersion(source.Entry, from.NamespacedName, source.GroupVersionKind().Version, kind.GroupVersionKind); err != nil {
		return change.Output{}, err
	}
	obj, digest, err := p.Convert(source.Unstructured, kind.GroupVersionKind, to.NamespacedName)
	if err != nil {
		return change.Output{}, err
	}
	if status := source.Object["status"]; !p.IsDown() && !kind.HasStatus && status != nil {
		obj.Object["status"], digest = status, digest+"@"+source.GetResourceVersion()
	}
	if existing != nil {
		KeepLocal(obj, existing)
	}
	return change.Output{
		Object: obj, Digest: digest, Type: p.OutputLabel(), Owner: p.Owner(), Source: from.NamespacedName,
		Deletion: p.Deletion(source), Evidence: p.evidenceFor(source),
		InPlace: !replaceable(to.GroupKind), Replace: needsRecreate(obj, existing), Adoptable: true,
		TakeOver: func(other change.Object) bool {
			// A namespace that the agent created bare is taken over once it is synced itself.
			_, marked := ownership.Read(other)
			return !marked && !p.CreateOnly(source) && (p.Adopt || other.GetAnnotations()[v1alpha1.AnnotationCreatedFor] == p.Edge)
		},
	}, nil
}

// JobReplaced returns the cause for deleting a Job on the edge, if source has replaced the upstream Job that it was made from.
func (p Plan) JobReplaced(job *unstructured.Unstructured, source Source) (_ change.Cause, replaced bool) {
	if uid := job.GetAnnotations()[v1alpha1.AnnotationJobUID]; uid == "" || uid == string(source.GetUID()) {
		return change.Cause{}, false
	}
	return change.Cause{Reason: "its source has been recreated", Evidence: p.evidenceFor(source)}, true
}

// evidenceFor returns the evidence that neither the config nor the source has changed.
func (p Plan) evidenceFor(source Source) []change.Evidence {
	return []change.Evidence{p.configUnchanged, change.Unchanged(p.sourceRef(source.GroupVersionKind(), source.Ref().NamespacedName), source)}
}

func (p Plan) sourceRef(kind schema.GroupVersionKind, key types.NamespacedName) change.Ref {
	if p.IsDown() {
		return change.Ref{Cluster: Upstream, Kind: kind, NamespacedName: key}
	}
	return change.Ref{Cluster: p.Edge, Kind: kind, NamespacedName: key}
}
