// Package provision creates a ServiceAccount with its roles and bindings, and removes the rights that it no longer needs.
//
// The work is a list of steps. Each step can be repeated, so the next run finishes one that was interrupted.
package provision

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"kubeferry.dev/kubeferry/internal/kube/prune"
	"kubeferry.dev/kubeferry/internal/model/change"
)

// Result says in one word what a step did: created, updated, deleted or unchanged.
type Result = controllerutil.OperationResult

// Unchanged is the result of a step that had nothing to do.
const Unchanged = controllerutil.OperationResultNone

// Step creates, updates or deletes one object.
type Step struct {
	Object client.Object
	run    func(context.Context, client.Client) (Result, error)
}

// Run runs the steps in order, and reports the result of each. It stops at the first error, which names the object.
func Run(ctx context.Context, c client.Client, report func(object string, result Result), steps ...Step) error {
	for _, step := range steps {
		result, err := step.run(ctx, c)
		if err != nil {
			return fmt.Errorf("%s: %w", Describe(step.Object), err)
		}
		if report != nil {
			report(Describe(step.Object), result)
		}
	}
	return nil
}

// DryRun has the server check every step, and returns all the errors. It changes nothing.
func DryRun(ctx context.Context, c client.Client, steps ...Step) error {
	var errs []error
	for _, step := range steps {
		// NotFound refers to a namespace or a role that an earlier step would have created.
		errs = append(errs, client.IgnoreNotFound(Run(ctx, client.NewDryRunClient(c), nil, step)))
	}
	return errors.Join(errs...)
}

// Create creates an object if it is missing, and leaves an existing one as it is.
func Create(want client.Object) Step {
	return Step{want, func(ctx context.Context, c client.Client) (Result, error) {
		if err := c.Get(ctx, client.ObjectKeyFromObject(want), newEmpty(want)); !apierrors.IsNotFound(err) {
			return Unchanged, err
		}
		return controllerutil.OperationResultCreated, createWithNamespace(ctx, c, change.Clone(want))
	}}
}

// createWithNamespace also creates the object's namespace if it is missing, as it usually is in a new cluster.
func createWithNamespace(ctx context.Context, c client.Client, obj client.Object) error {
	err := c.Create(ctx, obj)
	if apierrors.IsNotFound(err) && obj.GetNamespace() != "" {
		if err := c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: obj.GetNamespace()}}); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
		err = c.Create(ctx, obj)
	}
	return client.IgnoreAlreadyExists(err)
}

// Owner distinguishes the objects that one of kubeferry's commands made from other objects of the same name.
type Owner struct {
	Command string
	// Label is the key of a label that must have the same value on the existing object as on the wanted one.
	Label string
}

// Apply creates or updates each object. It keeps the labels and annotations that others added, and fails on an object that is not the owner's.
func (o Owner) Apply(objects ...client.Object) (steps []Step) {
	for _, want := range objects {
		steps = append(steps, Step{want, func(ctx context.Context, c client.Client) (result Result, err error) {
			err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
				have := newEmpty(want)
				result, err = controllerutil.CreateOrUpdate(ctx, c, have, func() error { return o.update(have, want) })
				return err
			})
			return result, err
		}})
	}
	return steps
}

func (o Owner) update(have, want client.Object) error {
	if have.GetUID() != "" && have.GetLabels()[o.Label] != want.GetLabels()[o.Label] {
		return fmt.Errorf("it exists, and was not made by %s; delete it, or choose another name", o.Command)
	}
	have.SetLabels(labels.Merge(have.GetLabels(), want.GetLabels()))
	have.SetAnnotations(labels.Merge(have.GetAnnotations(), want.GetAnnotations()))
	switch have := have.(type) {
	case *rbacv1.Role:
		have.Rules = copyAs(have, want).Rules
	case *rbacv1.ClusterRole:
		have.Rules, have.AggregationRule = copyAs(have, want).Rules, nil
	case *rbacv1.RoleBinding:
		have.RoleRef, have.Subjects = copyAs(have, want).RoleRef, copyAs(have, want).Subjects
	case *rbacv1.ClusterRoleBinding:
		have.RoleRef, have.Subjects = copyAs(have, want).RoleRef, copyAs(have, want).Subjects
	case *admissionv1.ValidatingAdmissionPolicy:
		have.Spec = copyAs(have, want).Spec
	case *admissionv1.ValidatingAdmissionPolicyBinding:
		have.Spec = copyAs(have, want).Spec
	case *corev1.Secret:
		if have.Data == nil {
			have.Data = map[string][]byte{}
		}
		maps.Copy(have.Data, copyAs(have, want).Data)
	}
	return nil
}

// Delete deletes each object through the guard, which fails if the object has changed since it was read.
func Delete(objects ...client.Object) (steps []Step) {
	for _, obj := range objects {
		steps = append(steps, Step{obj, func(ctx context.Context, c client.Client) (Result, error) {
			return "deleted", new(prune.Guard).Delete(ctx, c, obj)
		}})
	}
	return steps
}

// Describe returns an object's kind, namespace and name, such as "Role team/reader".
func Describe(obj client.Object) string {
	return reflect.TypeOf(obj).Elem().Name() + " " + path.Join(obj.GetNamespace(), obj.GetName())
}

// newEmpty returns an object that has only the type, the namespace and the name of obj.
func newEmpty(obj client.Object) client.Object {
	empty, _ := reflect.TypeAssert[client.Object](reflect.New(reflect.TypeOf(obj).Elem()))
	empty.SetNamespace(obj.GetNamespace())
	empty.SetName(obj.GetName())
	return empty
}

// copyAs returns a deep copy of obj, which must have the type of the first argument.
func copyAs[T client.Object](_ T, obj client.Object) T {
	typed, _ := obj.DeepCopyObject().(T)
	return typed
}
