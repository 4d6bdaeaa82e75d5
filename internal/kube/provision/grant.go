package provision

import (
	"context"
	"crypto/sha256"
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
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// Grant is a ServiceAccount that is bound to an existing ClusterRole.
type Grant struct {
	Account     types.NamespacedName
	ClusterRole string
	// Namespaces are where the role is bound. If there are none, it is bound cluster-wide.
	Namespaces []string
	// Holder names the registration that uses the account. Several may share it if they want the same rights.
	Holder string
}

// Ensure creates the account and its bindings, and deletes the bindings of an earlier, different grant.
// If the server would refuse the new bindings, or their role does not exist, it fails and keeps the old ones.
func (g Grant) Ensure(ctx context.Context, c client.Client) error {
	if err := Run(ctx, c, nil, Create(Account{NamespacedName: g.Account}.ServiceAccount())); err != nil {
		return err
	}
	// The account's name is hashed because it may not fit into a label value.
	sum := sha256.Sum256([]byte(g.Account.String()))
	account := Account{g.Account, map[string]string{v1alpha1.LabelAccount: fmt.Sprintf("%x", sum[:16])}}

	var existing []client.Object
	for _, list := range []client.ObjectList{&rbacv1.ClusterRoleBindingList{}, &rbacv1.RoleBindingList{}} {
		// A credential that may not list a kind of binding is assumed to have created none.
		found, err := List(ctx, c, []client.ObjectList{list}, client.MatchingLabels(account.Labels))
		if err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("list the bindings of ServiceAccount %s: %w", g.Account, err)
		}
		existing = append(existing, found...)
	}
	missing, unwanted := g.compare(account, existing)
	if len(unwanted) > 0 && len(missing) > 0 {
		if err := g.checkBindings(ctx, c, missing); err != nil {
			return fmt.Errorf("ServiceAccount %s keeps its old rights: %w", g.Account, err)
		}
	}
	if err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return g.recordHolder(ctx, c) }); err != nil {
		return err
	}
	for _, binding := range missing {
		// A binding's role cannot be changed, so an old binding of the same name must go first. All others go last.
		if i := slices.IndexFunc(unwanted, func(old client.Object) bool { return Describe(old) == Describe(binding) }); i >= 0 {
			if err := Run(ctx, c, nil, Delete(unwanted[i])...); err != nil {
				return err
			}
			unwanted = slices.Delete(unwanted, i, i+1)
		}
		if err := createWithNamespace(ctx, c, binding); err != nil {
			return fmt.Errorf("bind ClusterRole %s to ServiceAccount %s: %w", g.ClusterRole, g.Account, err)
		}
	}
	return Run(ctx, c, nil, Delete(unwanted...)...)
}

// checkBindings returns why the bindings would be refused, or would grant nothing. It changes nothing.
func (g Grant) checkBindings(ctx context.Context, c client.Client, bindings []client.Object) error {
	missingRole := fmt.Errorf("ClusterRole %s does not exist; create it, or correct the name", g.ClusterRole)
	// An administrator may bind a role that does not exist. For a credential that may not read roles, only the dry run can tell.
	switch err := c.Get(ctx, types.NamespacedName{Name: g.ClusterRole}, &rbacv1.ClusterRole{}); {
	case apierrors.IsNotFound(err):
		return missingRole
	case err != nil && !apierrors.IsForbidden(err):
		return fmt.Errorf("read ClusterRole %s: %w", g.ClusterRole, err)
	}
	for _, binding := range bindings {
		switch err := c.Create(ctx, change.Clone(binding), client.DryRunAll); {
		case err == nil, apierrors.IsAlreadyExists(err), kube.IsNotFound(err, "namespaces"):
			// Ensure replaces an old binding of the same name, and creates a missing namespace.
		case apierrors.IsNotFound(err):
			return missingRole
		default:
			return fmt.Errorf("%s would be refused: %w", Describe(binding), err)
		}
	}
	return nil
}

// compare returns the bindings that the grant lacks, and the existing ones that it does not want.
func (g Grant) compare(account Account, existing []client.Object) (missing, unwanted []client.Object) {
	namespaces := g.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	unwanted = slices.Clone(existing)
	for _, namespace := range namespaces {
		want := account.binding(namespace, "kubeferry:"+account.Namespace+":"+account.Name, "ClusterRole", g.ClusterRole)
		if i := slices.IndexFunc(unwanted, func(have client.Object) bool { return sameRights(have, want) }); i >= 0 {
			unwanted = slices.Delete(unwanted, i, i+1)
		} else {
			missing = append(missing, want)
		}
	}
	return missing, unwanted
}

// sameRights reports whether two bindings give the same role to the same subjects in the same namespace.
func sameRights(a, b client.Object) bool {
	switch a := a.(type) {
	case *rbacv1.RoleBinding:
		b, ok := b.(*rbacv1.RoleBinding)
		return ok && a.Namespace == b.Namespace && a.RoleRef == b.RoleRef && slices.Equal(a.Subjects, b.Subjects)
	case *rbacv1.ClusterRoleBinding:
		b, ok := b.(*rbacv1.ClusterRoleBinding)
		return ok && a.RoleRef == b.RoleRef && slices.Equal(a.Subjects, b.Subjects)
	}
	return false
}

// grantRecord is stored as JSON in v1alpha1.AnnotationGrantedFor.
type grantRecord struct {
	ClusterRole string   `json:"clusterRole"`
	Namespaces  []string `json:"namespaces,omitempty"`
	Holders     []string `json:"holders"`
}

// recordHolder adds the holder to the account's annotation. The update has a
// resourceVersion, so if two holders want different rights at once, only one succeeds.
func (g Grant) recordHolder(ctx context.Context, c client.Client) error {
	var account corev1.ServiceAccount
	if err := c.Get(ctx, g.Account, &account); err != nil {
		return fmt.Errorf("read ServiceAccount %s: %w", g.Account, err)
	}
	var record grantRecord
	_ = json.Unmarshal([]byte(account.Annotations[v1alpha1.AnnotationGrantedFor]), &record) // An account without a record has no holders.
	others := slices.DeleteFunc(slices.Clone(record.Holders), func(holder string) bool { return holder == g.Holder })
	alreadyHolder := len(others) < len(record.Holders)
	switch same := record.ClusterRole == g.ClusterRole && slices.Equal(record.Namespaces, g.Namespaces); {
	case same && alreadyHolder:
		return nil
	case !same && len(others) > 0:
		return refusal.New(v1alpha1.ReasonConflict,
			"ServiceAccount %s has other rights for the registration %s; choose another name for the account or, if that registration is gone, remove the account's annotation %s",
			g.Account, others[0], v1alpha1.AnnotationGrantedFor)
	}
	text, err := json.Marshal(grantRecord{g.ClusterRole, g.Namespaces, append(others, g.Holder)})
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&account.ObjectMeta, v1alpha1.AnnotationGrantedFor, string(text))
	return c.Update(ctx, &account)
}
