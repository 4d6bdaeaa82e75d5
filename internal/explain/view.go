package explain

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/settings"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

const (
	pageSize         = 250
	parallelRequests = 16
)

// Hub is the cluster that the operator runs against, as one user sees it.
type Hub struct {
	Client            client.Client
	OperatorNamespace string
	// UserNamespace is worth a look if the user may list neither everywhere nor the namespaces.
	UserNamespace string
}

// view holds what one command has learnt of the hub.
type view struct {
	Hub
	Caveats
	settings settings.Settings
	// namespaces is nil if the user may not list them.
	namespaces       map[string]*corev1.Namespace
	namespacesListed bool
}

func (h Hub) open(ctx context.Context) (*view, error) {
	v := &view{Hub: h, Caveats: Caveats{Notes: []string{}}}
	var err error
	v.settings, err = settings.Read(ctx, h.Client, h.OperatorNamespace)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("cannot reach the cluster: %w", failed)
	}
	if apierrors.IsUnauthorized(err) {
		return nil, errors.New("the cluster refuses your credential; log in again, or choose another --context")
	}
	if err != nil {
		v.settings = settings.Defaults(h.OperatorNamespace)
		remedy := "if the operator runs in another namespace, set --operator-namespace"
		if apierrors.IsForbidden(err) {
			err, remedy = fmt.Errorf("you may not get ConfigMap %s/%s", h.OperatorNamespace, settings.Name), "ask for that right"
		}
		v.note("the operator's flags are taken to be the defaults: %v; %s", err, remedy)
	}
	return v, nil
}

func (v *view) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(v.Notes, note) {
		v.Notes = append(v.Notes, note)
	}
}

// miss notes what the report lacks.
func (v *view) miss(format string, args ...any) {
	v.Partial = true
	v.note(format, args...)
}

// installationOf returns the installation to judge an output by. Without the settings, the output's word is taken.
func (v *view) installationOf(obj metav1.Object) ownership.Installation {
	if v.settings.Installation == "" {
		return ownership.Installation(obj.GetLabels()[v1alpha1.LabelInstallation])
	}
	return v.settings.Installation
}

// scope is a set of namespaces.
type scope struct {
	all bool
	// names are the namespaces or, with all, some that are worth trying one by one.
	names []string
}

func everywhere(likely ...string) scope { return scope{all: true, names: likely} }
func only(names ...string) scope        { return scope{names: names} }

func (s scope) has(namespace string) bool { return s.all || slices.Contains(s.names, namespace) }
func (s scope) empty() bool               { return !s.all && len(s.names) == 0 }

func (s scope) covers(other scope) bool {
	return s.all || !other.all && sets.New(s.names...).HasAll(other.names...)
}

// limit words where something may be listed.
func (s scope) limit(what string) string {
	const most = 5
	switch {
	case len(s.names) == 0:
		return "you may not list " + what
	case len(s.names) > most:
		return fmt.Sprintf("you may list %s only in %d namespaces", what, len(s.names))
	}
	return "you may list " + what + " only in " + strings.Join(s.names, ", ")
}

// query describes a list of objects of type T.
type query[T client.Object] struct {
	empty   client.ObjectList
	options []client.ListOption
	// keep, if set, drops objects as each page arrives.
	keep func(T) bool
}

// list returns the objects in as much of a scope as the user may list, and how much that is.
func (q query[T]) list(ctx context.Context, v *view, wanted scope) (found []T, read scope, err error) {
	names := sets.New(wanted.names...)
	if wanted.all {
		if found, err = q.in(ctx, v.Client, metav1.NamespaceAll); !apierrors.IsForbidden(err) {
			return found, everywhere(), err
		}
		if err := v.listNamespaces(ctx); err != nil {
			return nil, read, err
		}
		names = names.Union(sets.KeySet(v.namespaces)).Insert(v.settings.WatchNamespaces...).
			Insert(v.OperatorNamespace, v.settings.ArgoCDNamespace, v.UserNamespace)
	}

	tried := sets.List(names.Delete(""))
	results, failures := make([][]T, len(tried)), make([]error, len(tried))
	inParallel(len(tried), func(i int) { results[i], failures[i] = q.in(ctx, v.Client, tried[i]) })
	for i, err := range failures {
		if err == nil {
			found, read.names = append(found, results[i]...), append(read.names, tried[i])
		} else if !apierrors.IsForbidden(err) {
			return nil, scope{}, err
		}
	}
	return found, read, nil
}

func (q query[T]) in(ctx context.Context, c client.Reader, namespace string) (found []T, err error) {
	for next := ""; ; {
		page, _ := q.empty.DeepCopyObject().(client.ObjectList)
		paging := []client.ListOption{client.InNamespace(namespace), client.Limit(pageSize), client.Continue(next)}
		if err := c.List(ctx, page, append(paging, q.options...)...); err != nil {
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

func inParallel(count int, do func(i int)) {
	var running errgroup.Group
	running.SetLimit(parallelRequests)
	for i := range count {
		running.Go(func() error { do(i); return nil })
	}
	_ = running.Wait()
}

func secrets(options ...client.ListOption) query[*corev1.Secret] {
	return query[*corev1.Secret]{empty: &corev1.SecretList{}, options: options}
}

func (v *view) listNamespaces(ctx context.Context) error {
	if v.namespacesListed {
		return nil
	}
	v.namespacesListed = true
	found, err := query[*corev1.Namespace]{empty: &corev1.NamespaceList{}}.in(ctx, v.Client, metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		return nil
	}
	v.namespaces = make(map[string]*corev1.Namespace, len(found))
	for _, namespace := range found {
		v.namespaces[namespace.Name] = namespace
	}
	return err
}

// namespace returns nil and no error for a namespace that is known not to exist.
func (v *view) namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	if v.namespaces != nil {
		return v.namespaces[name], nil
	}
	var namespace corev1.Namespace
	switch err := v.Client.Get(ctx, types.NamespacedName{Name: name}, &namespace); {
	case apierrors.IsForbidden(err):
		return nil, refusal.New(ReasonUnknown, "you may not get namespace %s, and the answer depends on it; ask for that right", name)
	case err != nil:
		return nil, client.IgnoreNotFound(err)
	}
	return &namespace, nil
}
