package testbed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// WaitForRBAC waits until every earlier change to a role or a binding is in force. The API server's authorizer reads them
// from caches, which lag on a busy machine. Each cache gets its changes in order, so this creates one more object of each
// of the four kinds, waits until they take effect, and deletes them.
func (c *Cluster) WaitForRBAC(ctx context.Context) error {
	name := "testbed-" + rand.Text()
	global, local := metav1.ObjectMeta{Name: name}, metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}}
	allow := func(verb string) []rbacv1.PolicyRule {
		return []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{name}, Verbs: []string{verb}}}
	}
	objects := []client.Object{
		&rbacv1.ClusterRole{ObjectMeta: global, Rules: allow("get")},
		&rbacv1.ClusterRoleBinding{ObjectMeta: global, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}, Subjects: subjects},
		&rbacv1.Role{ObjectMeta: local, Rules: allow("list")},
		&rbacv1.RoleBinding{ObjectMeta: local, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name}, Subjects: subjects},
	}
	for _, object := range objects {
		if err := c.Client.Create(ctx, object); err != nil {
			return err
		}
	}

	err := c.apiServer.WaitReady(ctx, func(ctx context.Context) error {
		for _, verb := range []string{"get", "list"} {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               name,
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: local.Namespace, Verb: verb, Resource: name},
			}}
			if err := c.Client.Create(ctx, review); err != nil {
				return err
			}
			if !review.Status.Allowed {
				return fmt.Errorf("the authorizer does not know the roles and bindings named %s", name)
			}
		}
		return nil
	})
	for _, object := range objects {
		err = errors.Join(err, c.Client.Delete(ctx, object))
	}
	return err
}
