package enroll

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
)

// step brings one object upstream into line.
type step struct {
	kind string
	key  client.ObjectKey
	// take returns what it did, in a word that is empty if there was nothing to do.
	take func(context.Context, client.Client) (string, error)
}

func (s step) String() string {
	return s.kind + " " + strings.TrimPrefix(s.key.String(), "/")
}

// ensure makes an object that is missing, and leaves alone one that exists.
func ensure(kind string, want client.Object) step {
	key := client.ObjectKeyFromObject(want)
	return step{kind, key, func(ctx context.Context, c client.Client) (string, error) {
		if err := c.Get(ctx, key, change.Clone(want)); !apierrors.IsNotFound(err) {
			return "", err
		}
		return "created", client.IgnoreAlreadyExists(c.Create(ctx, change.Clone(want)))
	}}
}

func ensureNamespace(name string) step {
	return ensure("Namespace", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

func remove(kind string, obj client.Object) step {
	return step{kind, client.ObjectKeyFromObject(obj), func(ctx context.Context, c client.Client) (string, error) {
		return "deleted", client.IgnoreNotFound(c.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID())}))
	}}
}

// keep makes or updates an object that is labelled as an edge's.
func keep[T client.Object](kind string, blank T, fill func(T)) step {
	return step{kind, client.ObjectKeyFromObject(blank), func(ctx context.Context, c client.Client) (string, error) {
		obj := change.Clone(blank)
		obj.SetLabels(nil)
		action, err := controllerutil.CreateOrUpdate(ctx, c, obj, func() error {
			if obj.GetResourceVersion() == "" {
				obj.SetLabels(blank.GetLabels())
			} else if obj.GetLabels()[v1alpha1.LabelEdge] != blank.GetLabels()[v1alpha1.LabelEdge] {
				return errors.New("it exists and is not kubeferry's; delete it, or choose another name for the edge")
			}
			fill(obj)
			return nil
		})
		if action == controllerutil.OperationResultNone {
			return "", err
		}
		return string(action), err
	}}
}

// grantIn gives an edge's account these rules, and no others, in a namespace or cluster-wide.
func grantIn(edge, namespace string, rules []rbacv1.PolicyRule) []step {
	meta := metaFor(edge, namespace, roleName(edge))
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: AccountNamespace, Name: edge}}
	ref := func(kind string) rbacv1.RoleRef {
		return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: meta.Name}
	}
	if namespace == clusterWide {
		return []step{
			keep("ClusterRole", &rbacv1.ClusterRole{ObjectMeta: meta}, func(r *rbacv1.ClusterRole) { r.Rules, r.AggregationRule = rules, nil }),
			keep("ClusterRoleBinding", &rbacv1.ClusterRoleBinding{ObjectMeta: meta}, func(b *rbacv1.ClusterRoleBinding) { b.RoleRef, b.Subjects = ref("ClusterRole"), subjects }),
		}
	}
	return []step{
		keep("Role", &rbacv1.Role{ObjectMeta: meta}, func(r *rbacv1.Role) { r.Rules = rules }),
		keep("RoleBinding", &rbacv1.RoleBinding{ObjectMeta: meta}, func(b *rbacv1.RoleBinding) { b.RoleRef, b.Subjects = ref("Role"), subjects }),
	}
}
