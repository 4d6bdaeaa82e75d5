package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"kubeferry.dev/kubeferry/internal/kube/token"
)

// apply makes an object what is wanted, and keeps the labels and annotations that others have added.
func apply(ctx context.Context, c client.Client, want client.Object) (result controllerutil.OperationResult, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		have, _ := reflect.TypeAssert[client.Object](reflect.New(reflect.TypeOf(want).Elem()))
		have.SetNamespace(want.GetNamespace())
		have.SetName(want.GetName())
		result, err = controllerutil.CreateOrUpdate(ctx, c, have, func() error {
			if have.GetUID() != "" && !madeByKubeferry(have) {
				return errForeign
			}
			have.SetLabels(labels.Merge(have.GetLabels(), want.GetLabels()))
			have.SetAnnotations(labels.Merge(have.GetAnnotations(), want.GetAnnotations()))
			copyContent(have, want)
			return nil
		})
		return err
	})
	if err != nil {
		return result, fmt.Errorf("%s: %w", describe(want), err)
	}
	return result, nil
}

var errForeign = errors.New("it exists, and was not made by bootstrap; delete it, or choose another name")

func madeByKubeferry(obj client.Object) bool {
	return labels.SelectorFromSet(token.MadeByKubeferry()).Matches(labels.Set(obj.GetLabels()))
}

func copyContent(have, want client.Object) {
	switch have := have.(type) {
	case *rbacv1.Role:
		have.Rules = like(have, want).Rules
	case *rbacv1.ClusterRole:
		have.Rules = like(have, want).Rules
	case *rbacv1.RoleBinding:
		have.RoleRef, have.Subjects = like(have, want).RoleRef, like(have, want).Subjects
	case *rbacv1.ClusterRoleBinding:
		have.RoleRef, have.Subjects = like(have, want).RoleRef, like(have, want).Subjects
	case *admissionv1.ValidatingAdmissionPolicy:
		have.Spec = like(have, want).Spec
	case *admissionv1.ValidatingAdmissionPolicyBinding:
		have.Spec = like(have, want).Spec
	case *corev1.Secret:
		if have.Data == nil {
			have.Data = map[string][]byte{}
		}
		maps.Copy(have.Data, like(have, want).Data)
	}
}

// like returns a copy of want, which has the type of the first argument.
func like[T client.Object](_ T, want client.Object) T {
	typed, _ := want.DeepCopyObject().(T)
	return typed
}

// surplus returns the link's bindings and roles that are not wanted any more, bindings first.
func (l link) surplus(ctx context.Context, c client.Client, wanted []client.Object) (found []client.Object, err error) {
	for _, list := range []client.ObjectList{&rbacv1.ClusterRoleBindingList{}, &rbacv1.RoleBindingList{}, &rbacv1.ClusterRoleList{}, &rbacv1.RoleList{}} {
		if err := c.List(ctx, list, l.labels()); err != nil {
			return nil, err
		}
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			obj, _ := item.(client.Object)
			if !slices.ContainsFunc(wanted, func(want client.Object) bool { return describe(want) == describe(obj) }) {
				found = append(found, obj)
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func remove(ctx context.Context, c client.Client, obj client.Object) error {
	if err := c.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID())}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("%s: %w", describe(obj), err)
	}
	return nil
}

func describe(obj client.Object) string {
	return reflect.TypeOf(obj).Elem().Name() + " " + path.Join(obj.GetNamespace(), obj.GetName())
}
