package explain

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/replication"
)

// objectID names an object of any kind, in the hub, in another cluster of the fleet, or on an edge.
type objectID struct {
	cluster string
	// onEdge says that cluster is the name of an edge. A cluster of the fleet may have the same name.
	onEdge bool
	edge.Ref
}

func hubID(kind schema.GroupKind, obj metav1.Object) objectID {
	return objectID{cluster: v1alpha1.InCluster, Ref: edge.RefTo(kind, obj)}
}

func namespaceID(name string) objectID {
	return hubID(edge.Namespace, &metav1.ObjectMeta{Name: name})
}

func copyID(cluster string, ref replication.Ref) objectID {
	return objectID{cluster: cluster, Ref: edge.Ref{GroupKind: replication.Kinds[ref.Kind].GroupKind(), NamespacedName: ref.NamespacedName}}
}

func secretID(key types.NamespacedName) objectID {
	return copyID(v1alpha1.InCluster, replication.Ref{Kind: replication.KindSecret, NamespacedName: key})
}

// ruleID names the resource or the annotated object that holds a rule.
func ruleID(owner ownership.Owner) objectID {
	if ref, annotated := replication.AnnotatedObject(owner); annotated {
		return copyID(v1alpha1.InCluster, ref)
	}
	return hubID(schema.GroupKind{Group: v1alpha1.Group, Kind: owner.Kind}, &metav1.ObjectMeta{Namespace: owner.Namespace, Name: owner.Name})
}

func (id objectID) inHub() bool { return id.cluster == v1alpha1.InCluster && !id.onEdge }

// replicable returns the object's Ref, if it is of a kind that rules copy, and not on an edge.
func (id objectID) replicable() (replication.Ref, bool) {
	kind, known := replication.Kinds[id.Kind]
	return replication.Ref{Kind: id.Kind, NamespacedName: id.NamespacedName}, known && kind.Group == id.Group && !id.onEdge
}

func (id objectID) place() Place {
	return Place{Cluster: id.cluster, Ref: Ref{Kind: id.Kind, Namespace: id.Namespace, Name: id.Name}}
}

// objects holds whole objects, as their Go types where kubeferry has one. They are replaced, and never modified.
type objects map[objectID]change.Object

// set stores an object, or removes it if obj is nil.
func (o objects) set(id objectID, obj change.Object) {
	if obj == nil {
		delete(o, id)
	} else {
		o[id] = obj
	}
}

func (o objects) sortedIDs() []objectID {
	return slices.SortedFunc(maps.Keys(o), func(a, b objectID) int { return a.place().compare(b.place()) })
}

// all returns the hub's objects of one type, in the order of their namespaces and names.
func all[T metav1.Object](o objects) (found []T) {
	for id, obj := range o {
		if typed, ok := obj.(T); ok && id.inHub() {
			found = append(found, typed)
		}
	}
	slices.SortFunc(found, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return found
}
