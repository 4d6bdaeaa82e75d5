package change

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// Evidence is one thing that a decision saw, such as "this source is absent" or "this rule has this generation".
// Decisions are made from watches, which may be behind. So prune.Guard checks each piece against the server before anything is destroyed.
type Evidence struct {
	// Ref is the object. With no name, it stands for all objects of its kind in its namespace.
	Ref Ref
	// Selector, if set, is a label selector. An object that does not match it counts as absent.
	Selector string

	aspect aspect
	// prefix selects the annotations that count, for annotationsOnly.
	prefix string
	// seen is a digest of that aspect of the objects. It is empty if there were none.
	seen string
}

// aspect is the part of an object that a decision rests on. Changes to other parts do not matter.
type aspect int

const (
	wholeObject aspect = iota
	specOnly
	labelsOnly
	annotationsOnly
)

// Absent is the evidence that an object does not exist.
func Absent(ref Ref) Evidence {
	return Evidence{Ref: ref}
}

// Unchanged is the evidence that an object has the UID and resourceVersion of seen, or is absent if seen is nil.
func Unchanged(ref Ref, seen metav1.Object) Evidence {
	return Evidence{Ref: ref, aspect: wholeObject}.withSeen(seen)
}

// SameSpec is the evidence that the objects at ref are exactly those seen, with the same UIDs and generations.
func SameSpec(ref Ref, seen ...metav1.Object) Evidence {
	return Evidence{Ref: ref, aspect: specOnly}.withSeen(seen...)
}

// SameLabels is the evidence that an object exists and has exactly these labels.
func SameLabels(ref Ref, seen map[string]string) Evidence {
	return Evidence{Ref: ref, aspect: labelsOnly}.withSeen(&metav1.ObjectMeta{Labels: seen})
}

// SameAnnotations is the evidence that an object exists, and that its annotations whose keys start with prefix are those of seen.
func SameAnnotations(ref Ref, prefix string, seen map[string]string) Evidence {
	return Evidence{Ref: ref, aspect: annotationsOnly, prefix: prefix}.withSeen(&metav1.ObjectMeta{Annotations: seen})
}

// RuleRef returns the Ref of one of kubeferry's own resources.
func RuleRef(owner ownership.Owner) Ref {
	return OnHub(v1alpha1.GroupVersion.WithKind(owner.Kind), owner.Key())
}

// Holds reports whether the evidence is true of the objects that a server now lists for it.
func (e Evidence) Holds(live ...metav1.Object) bool {
	return e.withSeen(live...) == e
}

// ShowsAbsence reports whether the evidence says that some object is missing. Evidence
// about all objects of a kind always does, since it says that no others exist.
func (e Evidence) ShowsAbsence() bool {
	return e.seen == "" || e.Ref.Name == ""
}

// withSeen returns the evidence with the digest of these objects.
func (e Evidence) withSeen(objects ...metav1.Object) Evidence {
	var parts []string
	for _, obj := range objects {
		if obj != nil {
			parts = append(parts, e.describe(obj))
		}
	}
	e.seen = ""
	if len(parts) > 0 {
		slices.Sort(parts)
		digest := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
		e.seen = hex.EncodeToString(digest[:])
	}
	return e
}

func (e Evidence) describe(obj metav1.Object) string {
	switch e.aspect {
	case specOnly:
		return fmt.Sprint(obj.GetUID(), " ", obj.GetGeneration())
	case labelsOnly:
		return fmt.Sprintf("%q", obj.GetLabels())
	case annotationsOnly:
		selected := maps.Clone(obj.GetAnnotations())
		maps.DeleteFunc(selected, func(key, _ string) bool { return !strings.HasPrefix(key, e.prefix) })
		return fmt.Sprintf("%q", selected)
	default:
		return fmt.Sprint(obj.GetUID(), " ", obj.GetResourceVersion())
	}
}
