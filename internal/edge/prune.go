package edge

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// holdsData lists the kinds whose deletion takes data with it.
var holdsData = []schema.GroupKind{Namespace, CRD, claim, volume}

// Retains reports whether an output of a kind stays once it is no longer wanted. It does if
// any entry that would pick its source says so. With no such entry, what was recorded on it holds.
func (p Plan) Retains(kind schema.GroupKind, source types.NamespacedName, set labels.Set, recorded bool) bool {
	for _, e := range p.Entries {
		if e.Fault != nil || !e.Covers(source) || !e.Labels.Matches(set) || p.Destination(e, source).GroupKind != kind {
			continue
		}
		if !ptr.Deref(e.Prune, !slices.Contains(holdsData, kind)) {
			return true
		}
		recorded = false
	}
	return recorded
}

// MayWant reports whether an entry could want the place of an output, which must then stay until the entry has been read.
// With a conversion, now or when the output was made, the place may be wanted for another source.
func (p Plan) MayWant(e Entry, output Ref, source types.NamespacedName) bool {
	return e.Covers(source) || e.Covers(output.NamespacedName) ||
		slices.ContainsFunc(p.conversions, func(c conversion) bool { return kindOf(c.to).GroupKind() == output.GroupKind })
}
