package token

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// Grant is an account, and all that kubeferry lets it do.
type Grant struct {
	Account     types.NamespacedName
	ClusterRole string
	// Namespaces are where the role is bound. None means cluster-wide.
	Namespaces []string
	// Holder names who the grant is made for. Holders may share an account only on equal terms.
	Holder string
}

// binding is a RoleBinding or, with no namespace, a ClusterRoleBinding.
type binding struct {
	client.Object
	role     *rbacv1.RoleRef
	subjects *[]rbacv1.Subject
}

// Ensure makes the account and its bindings, and removes the bindings of an earlier, different grant.
func (g Grant) Ensure(ctx context.Context, c client.Client) error {
	if err := EnsureAccount(ctx, c, g.Account); err != nil {
		return err
	}
	if err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return g.claim(ctx, c) }); err != nil {
		return err
	}
	existing, err := g.bindings(ctx, c)
	if err != nil {
		return fmt.Errorf("list the bindings of ServiceAccount %s: %w", g.Account, err)
	}
	missing := slices.Clone(g.Namespaces)
	if len(missing) == 0 {
		missing = []string{metav1.NamespaceNone}
	}
	var surplus []binding
	for _, b := range existing {
		if i := slices.Index(missing, b.GetNamespace()); i >= 0 && b.role.Name == g.ClusterRole && slices.Equal(*b.subjects, g.subjects()) {
			missing = slices.Delete(missing, i, i+1)
		} else {
			surplus = append(surplus, b)
		}
	}
	for _, b := range surplus {
		if err := c.Delete(ctx, b.Object, client.Preconditions{UID: new(b.GetUID())}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete the binding %s: %w", g.bindingName(), err)
		}
	}
	for _, namespace := range missing {
		if err := create(ctx, c, g.newBinding(namespace).Object); err != nil {
			return fmt.Errorf("bind ClusterRole %s to ServiceAccount %s: %w", g.ClusterRole, g.Account, err)
		}
	}
	return nil
}

// granted is the content of v1alpha1.AnnotationGrantedFor.
type granted struct {
	ClusterRole string   `json:"clusterRole"`
	Namespaces  []string `json:"namespaces,omitempty"`
	Holders     []string `json:"holders"`
}

// claim records the holder on the account. The update is versioned, so of two holders with different terms only one gets past it.
func (g Grant) claim(ctx context.Context, c client.Client) error {
	var account corev1.ServiceAccount
	if err := c.Get(ctx, g.Account, &account); err != nil {
		return fmt.Errorf("read ServiceAccount %s: %w", g.Account, err)
	}
	var record granted
	_ = json.Unmarshal([]byte(account.Annotations[v1alpha1.AnnotationGrantedFor]), &record) // Without a record, no one relies on it.
	others := slices.DeleteFunc(slices.Clone(record.Holders), func(holder string) bool { return holder == g.Holder })
	switch same := record.ClusterRole == g.ClusterRole && slices.Equal(record.Namespaces, g.Namespaces); {
	case same && len(others) < len(record.Holders):
		return nil
	case !same && len(others) > 0:
		return refusal.New(v1alpha1.ReasonConflict,
			"ServiceAccount %s has other rights for the registration %s; choose another name for the account or, if that registration is gone, remove the account's annotation %s",
			g.Account, others[0], v1alpha1.AnnotationGrantedFor)
	}
	text, err := json.Marshal(granted{g.ClusterRole, g.Namespaces, append(others, g.Holder)})
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&account.ObjectMeta, v1alpha1.AnnotationGrantedFor, string(text))
	return c.Update(ctx, &account)
}

// EnsureAccount makes a service account, and its namespace, unless they exist.
func EnsureAccount(ctx context.Context, c client.Client, key types.NamespacedName) error {
	err := c.Get(ctx, key, &corev1.ServiceAccount{})
	if apierrors.IsNotFound(err) {
		err = create(ctx, c, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: MadeByKubeferry()}})
	}
	if err != nil {
		return fmt.Errorf("make ServiceAccount %s: %w", key, err)
	}
	return nil
}

// create makes obj, after its namespace if that is missing, as most are in a new cluster.
func create(ctx context.Context, c client.Client, obj client.Object) error {
	err := c.Create(ctx, obj)
	if apierrors.IsNotFound(err) && obj.GetNamespace() != "" {
		if err := c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: obj.GetNamespace()}}); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
		err = c.Create(ctx, obj)
	}
	return client.IgnoreAlreadyExists(err)
}

// bindings returns those that kubeferry made for the account. A credential that may not list a kind cannot have made one.
func (g Grant) bindings(ctx context.Context, c client.Client) (found []binding, err error) {
	ours := client.MatchingLabels{v1alpha1.LabelAccount: g.accountID()}
	var wide rbacv1.ClusterRoleBindingList
	if err := c.List(ctx, &wide, ours); err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	for i := range wide.Items {
		found = append(found, binding{&wide.Items[i], &wide.Items[i].RoleRef, &wide.Items[i].Subjects})
	}
	var narrow rbacv1.RoleBindingList
	if err := c.List(ctx, &narrow, ours); err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	for i := range narrow.Items {
		found = append(found, binding{&narrow.Items[i], &narrow.Items[i].RoleRef, &narrow.Items[i].Subjects})
	}
	return found, nil
}

func (g Grant) newBinding(namespace string) binding {
	wide := &rbacv1.ClusterRoleBinding{}
	b := binding{wide, &wide.RoleRef, &wide.Subjects}
	if namespace != metav1.NamespaceNone {
		narrow := &rbacv1.RoleBinding{}
		b = binding{narrow, &narrow.RoleRef, &narrow.Subjects}
	}
	labels := MadeByKubeferry()
	labels[v1alpha1.LabelAccount] = g.accountID()
	b.SetNamespace(namespace)
	b.SetName(g.bindingName())
	b.SetLabels(labels)
	*b.role = rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: g.ClusterRole}
	*b.subjects = g.subjects()
	return b
}

func (g Grant) subjects() []rbacv1.Subject {
	return []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: g.Account.Namespace, Name: g.Account.Name}}
}

func (g Grant) bindingName() string {
	return "kubeferry:" + g.Account.Namespace + ":" + g.Account.Name
}

// accountID fits the account's name into a label value.
func (g Grant) accountID() string {
	sum := sha256.Sum256([]byte(g.Account.String()))
	return hex.EncodeToString(sum[:16])
}

// MadeByKubeferry returns the labels of what kubeferry makes beside an account.
func MadeByKubeferry() map[string]string {
	return map[string]string{"app.kubernetes.io/managed-by": "kubeferry"}
}
