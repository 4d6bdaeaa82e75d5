package explain

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
)

// shelf holds the metadata of the hub's objects of one kind.
type shelf struct {
	objects map[types.NamespacedName]client.Object
	read    scope
	// outputsListed says that the copies among them have been fetched whole.
	outputsListed bool
}

// fetched is the result of reading one object. Both are nil for one that is known not to exist.
type fetched struct {
	obj client.Object
	err error
}

func metadataOf(kind string, options ...client.ListOption) query[*metav1.PartialObjectMetadata] {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(replication.Kinds[kind].GroupVersion().WithKind(kind + "List"))
	return query[*metav1.PartialObjectMetadata]{empty: list, options: options, keep: func(obj *metav1.PartialObjectMetadata) bool {
		obj.ManagedFields = nil
		return true
	}}
}

// shelve lists the objects of a kind, and enters the rules in their annotations in the rulebook.
func (q *inquiry) shelve(ctx context.Context, kind string, likely ...string) error {
	for _, c := range q.book.copiers {
		likely = append(likely, c.Source.Namespace)
		for _, target := range c.reported {
			likely = append(likely, target.Namespace)
		}
	}
	found, read, err := metadataOf(kind).list(ctx, q.view, everywhere(likely...))
	if err != nil {
		return err
	}
	s := &shelf{objects: make(map[types.NamespacedName]client.Object, len(found)), read: read}
	for _, obj := range found {
		s.objects[client.ObjectKeyFromObject(obj)] = obj
		q.enterAnnotations(kind, obj)
	}
	q.shelves[kind] = s
	for _, owner := range ownersOf(replication.Ref{Kind: kind}) {
		q.book.read[owner.Kind] = read
	}
	if !read.all && len(q.settings.Dialects) > 0 {
		q.miss("%s, so rules in annotations may be missing", read.limit(kind+"s"))
	}
	return nil
}

// get reads an object once. It returns nil and no error for one that does not exist.
func (q *inquiry) get(ctx context.Context, ref replication.Ref) (client.Object, error) {
	if f, ok := q.fetched[ref]; ok {
		return f.obj, f.err
	}
	empty, err := kube.Scheme.New(replication.Kinds[ref.Kind])
	if err != nil {
		return nil, err
	}
	obj, _ := empty.(client.Object)
	var f fetched
	switch err := q.Client.Get(ctx, ref.NamespacedName, obj); {
	case err == nil:
		f.obj = obj
	case apierrors.IsForbidden(err):
		f.err = refusal.New(ReasonUnknown, "you may not get %s, and the answer depends on it; ask for that right", ref)
	case !apierrors.IsNotFound(err):
		f.err = err
	}
	q.fetched[ref] = f
	return f.obj, f.err
}

// occupant returns at least the metadata of what is in a slot, and whether the user can see there.
func (q *inquiry) occupant(ref replication.Ref) (obj client.Object, visible bool) {
	if f, ok := q.fetched[ref]; ok && f.err == nil {
		return f.obj, true
	}
	s := q.shelves[ref.Kind]
	return s.objects[ref.NamespacedName], s.read.has(ref.Namespace)
}

// getOutput is get for one of many outputs: a list of them all is cheaper than a request for each.
func (q *inquiry) getOutput(ctx context.Context, ref replication.Ref) (client.Object, error) {
	s := q.shelves[ref.Kind]
	if _, known := q.fetched[ref]; known || s.outputsListed {
		return q.get(ctx, ref)
	}
	s.outputsListed = true
	empty, err := kube.Scheme.New(replication.Kinds[ref.Kind].GroupVersion().WithKind(ref.Kind + "List"))
	if err != nil {
		return nil, err
	}
	list, _ := empty.(client.ObjectList)
	found, _, err := query[client.Object]{empty: list, options: []client.ListOption{client.MatchingLabels{v1alpha1.LabelOutput: v1alpha1.OutputCopy}}}.
		list(ctx, q.view, s.read)
	if err != nil {
		return nil, err
	}
	for _, obj := range found {
		q.fetched[refOf(ref.Kind, obj)] = fetched{obj: obj}
	}
	return q.get(ctx, ref)
}

func refOf(kind string, obj client.Object) replication.Ref {
	return replication.Ref{Kind: kind, NamespacedName: client.ObjectKeyFromObject(obj)}
}
