package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/replication"
)

// scope is a set of namespaces.
type scope struct {
	all bool
	// With all, names are the namespaces to try one by one if a list across the cluster is forbidden.
	names []string
}

func everywhere(likely ...string) scope { return scope{all: true, names: likely} }
func only(names ...string) scope        { return scope{names: names} }

func (s scope) has(namespace string) bool { return s.all || slices.Contains(s.names, namespace) }
func (s scope) empty() bool               { return !s.all && len(s.names) == 0 }

func (s scope) covers(other scope) bool {
	return s.all || !other.all && sets.New(s.names...).HasAll(other.names...)
}

// describe tells the user that this is the only scope in which they may list a kind.
func (s scope) describe(kind string) string {
	const most = 5
	switch {
	case len(s.names) == 0:
		return "you may not list " + kind + "s"
	case len(s.names) > most:
		return fmt.Sprintf("you may list %ss only in %d namespaces", kind, len(s.names))
	}
	return "you may list " + kind + "s only in " + strings.Join(s.names, ", ")
}

// query describes a list request for objects of type T.
type query[T client.Object] struct {
	empty    client.ObjectList
	selector labels.Selector
	// keep, if set, filters the objects as each page arrives.
	keep func(T) bool
}

// emptyList returns a list for a kind that kube.Scheme has.
func emptyList(kind schema.GroupVersionKind) client.ObjectList {
	obj, _ := kube.Scheme.New(kind.GroupVersion().WithKind(kind.Kind + "List"))
	list, _ := obj.(client.ObjectList)
	return list
}

func secretsWith(key, value string) query[*corev1.Secret] {
	return query[*corev1.Secret]{empty: &corev1.SecretList{}, selector: labels.SelectorFromSet(labels.Set{key: value})}
}

func metadataOf(kind string, selector labels.Selector) query[client.Object] {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(replication.Kinds[kind].GroupVersion().WithKind(kind + "List"))
	return query[client.Object]{empty: list, selector: selector, keep: func(obj client.Object) bool {
		obj.SetManagedFields(nil)
		change.SetTrimmed(obj)
		return true
	}}
}

// list returns the objects in as much of a scope as the user may list, and how much that is.
func (q query[T]) list(ctx context.Context, r reader, wanted scope) (found []T, listed scope, err error) {
	names := sets.New(wanted.names...)
	if wanted.all {
		if found, err = q.in(ctx, r.Client, metav1.NamespaceAll); !apierrors.IsForbidden(err) {
			return found, everywhere(), err
		}
		names = names.Union(sets.KeySet(r.namespaces)).Insert(r.settings.WatchNamespaces...).
			Insert(r.OperatorNamespace, r.settings.ArgoCDNamespace, r.UserNamespace)
	}
	tried := sets.List(names.Delete(""))
	results, errs := inParallel(tried, func(namespace string) ([]T, error) { return q.in(ctx, r.Client, namespace) })
	for i, err := range errs {
		if err == nil {
			found, listed.names = append(found, results[i]...), append(listed.names, tried[i])
		} else if !apierrors.IsForbidden(err) {
			return nil, scope{}, err
		}
	}
	return found, listed, nil
}

func (q query[T]) in(ctx context.Context, c client.Reader, namespace string) (found []T, err error) {
	const pageSize = 250
	for next := ""; ; {
		page, _ := q.empty.DeepCopyObject().(client.ObjectList)
		if err := c.List(ctx, page, &client.ListOptions{Namespace: namespace, LabelSelector: q.selector, Limit: pageSize, Continue: next}); err != nil {
			return nil, err
		}
		err := meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			if obj, ok := item.(T); ok && (q.keep == nil || q.keep(obj)) {
				found = append(found, obj)
			}
			return nil
		})
		if next = page.GetContinue(); next == "" || err != nil {
			return found, err
		}
	}
}

// inParallel returns the result and the error of a request for each input.
func inParallel[In, Out any](inputs []In, request func(In) (Out, error)) ([]Out, []error) {
	const parallelRequests = 16
	results, errs := make([]Out, len(inputs)), make([]error, len(inputs))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i, input := range inputs {
		group.Go(func() error { results[i], errs[i] = request(input); return nil })
	}
	_ = group.Wait()
	return results, errs
}
