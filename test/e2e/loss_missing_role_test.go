package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestOldRightsStayUntilTheNewRoleExists(t *testing.T) {
	t.Parallel()
	env, workload, role := newEnv(t), sharedWorkload.get(t), uniqueName("cluster-admn")
	r := env.registerCluster(parseKubeconfig(t, workload.TokenKubeconfig()), `%s`, uncreatedAccount(t, workload).credentials())
	env.awaitRights(workload, map[string]bool{metav1.NamespaceAll: true})

	env.patch(r.sync, `spec: {credentials: {serviceAccount: {clusterRole: %s}}}`, role)
	assert.Contains(t, env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonFailed).Message, "ClusterRole "+role+" does not exist")
	require.NoError(t, clientWithTokenOf(t, env.awaitClusterSecret("demo"), workload).List(t.Context(), &corev1.SecretList{}))

	require.NoError(t, workload.Client.Create(t.Context(), &rbacv1.ClusterRole{
		ObjectMeta: named("", role),
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list"}}},
	}))
	env.awaitRights(workload, map[string]bool{metav1.NamespaceAll: false})
	env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered)
}
