package provision

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// LabelManagedBy is the well-known label that is "kubeferry" on an account and on everything that is made for it.
const LabelManagedBy = "app.kubernetes.io/managed-by"

// ManagedLabels returns a new map with LabelManagedBy.
func ManagedLabels() map[string]string {
	return map[string]string{LabelManagedBy: "kubeferry"}
}

// IsManaged reports whether an object has the ManagedLabels.
func IsManaged(obj metav1.Object) bool {
	return obj.GetLabels()[LabelManagedBy] == ManagedLabels()[LabelManagedBy]
}

// Account builds the objects of one ServiceAccount. Its methods take an empty namespace to mean cluster-wide.
type Account struct {
	types.NamespacedName
	// Labels identify the account's objects, and are set along with the ManagedLabels.
	Labels map[string]string
}

// Meta returns the metadata of one of the account's objects.
func (a Account) Meta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels.Merge(ManagedLabels(), a.Labels)}
}

// ServiceAccount returns the account itself.
func (a Account) ServiceAccount() *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: a.Meta(a.Namespace, a.Name)}
}

// RoleAndBinding returns a Role or ClusterRole with the rules, followed by its binding to the account.
func (a Account) RoleAndBinding(namespace, name string, rules ...rbacv1.PolicyRule) []client.Object {
	if namespace == metav1.NamespaceAll {
		return []client.Object{&rbacv1.ClusterRole{ObjectMeta: a.Meta(namespace, name), Rules: rules}, a.binding(namespace, name, "ClusterRole", name)}
	}
	return []client.Object{&rbacv1.Role{ObjectMeta: a.Meta(namespace, name), Rules: rules}, a.binding(namespace, name, "Role", name)}
}

func (a Account) binding(namespace, name, roleKind, roleName string) client.Object {
	role := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: roleKind, Name: roleName}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: a.Namespace, Name: a.Name}}
	if namespace == metav1.NamespaceAll {
		return &rbacv1.ClusterRoleBinding{ObjectMeta: a.Meta(namespace, name), RoleRef: role, Subjects: subjects}
	}
	return &rbacv1.RoleBinding{ObjectMeta: a.Meta(namespace, name), RoleRef: role, Subjects: subjects}
}

// List returns the objects that match opts, in the order of the lists' kinds.
func List(ctx context.Context, c client.Reader, lists []client.ObjectList, opts ...client.ListOption) (found []client.Object, err error) {
	for _, list := range lists {
		if err := c.List(ctx, list, opts...); err != nil {
			return nil, err
		}
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			obj, _ := item.(client.Object)
			found = append(found, obj)
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// Unwanted returns the existing objects that none of the steps is about.
func Unwanted(existing []client.Object, steps []Step) []client.Object {
	return slices.DeleteFunc(slices.Clone(existing), func(obj client.Object) bool {
		return slices.ContainsFunc(steps, func(step Step) bool { return Describe(step.Object) == Describe(obj) })
	})
}
