package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

func TestServiceAccountRights(t *testing.T) {
	t.Parallel()

	run(t, "with argocd.namespaces the token works there and nowhere else", func(t *testing.T, env *testEnv) {
		workload, existing, missing := sharedWorkload.get(t), uniqueName("existing"), uniqueName("missing")
		require.NoError(t, workload.Client.Create(t.Context(), newNamespace(existing, nil)))
		r := env.registerCluster(parseKubeconfig(t, workload.TokenKubeconfig()),
			`{%s, argocd: {namespaces: [%s, %s]}}`, uncreatedAccount(t, workload).credentials(), existing, missing)

		env.awaitRights(workload, map[string]bool{
			existing: true, missing: true, metav1.NamespaceDefault: false, metav1.NamespaceSystem: false, metav1.NamespaceAll: false,
		})
		argo := clientWithTokenOf(t, r.output, workload)
		require.NoError(t, argo.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: named(missing, "deployed")}))
		assert.True(t, apierrors.IsForbidden(argo.Create(t.Context(), newNamespace(uniqueName("more"), nil))))
		assert.ElementsMatch(t, []string{existing, missing}, decodeWithArgoCD(t, r.output).Cluster.Namespaces)
		env.awaitReachable(r.sync, true)
	})

	run(t, "narrowing argocd.namespaces takes the wider rights away, and widening gives them back", func(t *testing.T, env *testEnv) {
		workload, a, b := sharedWorkload.get(t), uniqueName("a"), uniqueName("b")
		r := env.registerCluster(parseKubeconfig(t, workload.TokenKubeconfig()), `%s`, uncreatedAccount(t, workload).credentials())
		env.awaitRights(workload, map[string]bool{metav1.NamespaceAll: true})

		for _, namespaces := range [][]string{{a, b}, {a}, {b}, nil} {
			env.patch(r.sync, `spec: {argocd: {namespaces: [%s]}}`, strings.Join(namespaces, ", "))
			rights := map[string]bool{}
			for _, namespace := range []string{a, b, metav1.NamespaceAll} {
				rights[namespace] = namespaces == nil || slices.Contains(namespaces, namespace)
			}
			env.awaitRights(workload, rights)
		}
		assert.Equal(t, "1", env.awaitClusterSecret("demo").Annotations[v1alpha1.AnnotationIncarnation])
	})

	run(t, "a narrower clusterRole replaces the wider", func(t *testing.T, env *testEnv) {
		workload := sharedWorkload.get(t)
		role := &rbacv1.ClusterRole{
			ObjectMeta: named("", uniqueName("configmaps")),
			Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list"}}},
		}
		require.NoError(t, workload.Client.Create(t.Context(), role))
		r := env.registerCluster(parseKubeconfig(t, workload.TokenKubeconfig()), `%s`, uncreatedAccount(t, workload).credentials())
		env.awaitRights(workload, map[string]bool{metav1.NamespaceAll: true})

		env.patch(r.sync, `spec: {credentials: {serviceAccount: {clusterRole: %s}}}`, role.Name)
		env.awaitRights(workload, map[string]bool{metav1.NamespaceAll: false})
		argo := clientWithTokenOf(t, env.awaitClusterSecret("demo"), workload)
		env.eventually(func(c *assert.CollectT) { assert.NoError(c, argo.List(t.Context(), &corev1.ConfigMapList{})) })
	})
}

// awaitRights waits until the token of the cluster "demo" may list Secrets in the namespaces marked true, and is forbidden to in the others.
func (env *testEnv) awaitRights(workload *testbed.Cluster, namespaces map[string]bool) {
	env.t.Helper()
	env.awaitOutput("demo", func(c *assert.CollectT, output *corev1.Secret) {
		argo := clientWithTokenOf(c, output, workload)
		for namespace, allowed := range namespaces {
			err := argo.List(env.t.Context(), &corev1.SecretList{}, client.InNamespace(namespace))
			if allowed {
				assert.NoError(c, err)
			} else {
				assert.True(c, apierrors.IsForbidden(err), "listing Secrets in %q gives %v", namespace, err)
			}
		}
	})
}
