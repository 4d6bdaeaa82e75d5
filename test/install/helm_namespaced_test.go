package install

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

func TestNamespacedHelmReleasesShareAHub(t *testing.T) {
	t.Parallel()
	hub := &testbed.Hub{Cluster: testbed.NewCluster(t, testbed.Options{Name: "hub"})}
	kubectl(t, hub.Cluster, "apply", "-k", "config/crd")
	require.NoError(t, hub.WaitForCRDs(t.Context()))
	createNamespaces(t, hub, "argocd", "east", "east-clusters", "west", "west-clusters")

	for _, team := range []string{"east", "west"} {
		// Helm runs as someone who has no right outside these namespaces.
		for _, namespace := range []string{"argocd", team, team + "-clusters"} {
			kubectl(t, hub.Cluster, "create", "rolebinding", team, "-n", namespace, "--clusterrole=cluster-admin", "--user="+team)
		}
		require.NoError(t, hub.WaitForRBAC(t.Context()))
		r := release{hub, team}
		mustRun(t, r.helm(t, "install", chart, "--kube-as-user", team, "--set", "rbac.namespaced=true,crds.install=false",
			"--set", "argocdNamespace=argocd,watchNamespaces={"+team+"-clusters}"))
		r.newReplica(t)
	}
	uidOf := func(namespace string) string {
		return kubectl(t, hub.Cluster, "get", "namespace", namespace, "-o", "jsonpath={.metadata.uid}")
	}
	for team, host := range map[string]string{"east": "127.0.0.1", "west": "localhost"} {
		registered := register(t, hub, team, team+"-clusters", host)
		assert.Equal(t, uidOf(team), registered.Labels[v1alpha1.LabelInstallation])

		requests, err := hub.RequestsBy("system:serviceaccount:" + team + ":kubeferry")
		require.NoError(t, err)
		assert.Empty(t, requests.Where(func(r testbed.Request) bool {
			return r.Code == http.StatusForbidden && r.Resource != "namespaces" // The operator tries namespaces to find out whether it has only Roles.
		}))
	}

	east := release{hub, "east"}
	mustRun(t, east.helm(t, "upgrade", chart, "--kube-as-user", "east", "--reset-then-reuse-values", "--set", "replicas=2"))
	_, err := output(east.helm(t, "upgrade", chart, "--dry-run=server", "--set", "crds.install=false"))
	assert.ErrorContains(t, err, "set instanceID="+uidOf("east"), "cluster-wide rights change the default id")
}

func createNamespaces(t *testing.T, hub *testbed.Hub, names ...string) {
	t.Helper()
	for _, name := range names {
		require.NoError(t, hub.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	}
}

// register makes the operator in operatorNS register the hub itself, from a Secret in the namespace sources. The cluster is
// named after that namespace. It returns the cluster Secret.
func register(t *testing.T, hub *testbed.Hub, operatorNS, sources, host string) *corev1.Secret {
	t.Helper()
	server := "https://" + host + ":" + variablesOf(t, hub).value(t, "PORT")
	require.NoError(t, hub.Client.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: sources, Name: sources + "-kubeconfig"},
		Data:       map[string][]byte{"kubeconfig": hub.CertKubeconfig()},
	}))
	require.NoError(t, hub.Apply(t.Context(), fmt.Sprintf(`{apiVersion: kubeferry.dev/v1alpha1, kind: SecretSynchronizer,
  metadata: {namespace: %s, name: %s}, spec: {source: {namespaces: {names: [%[2]s]}}, cluster: {server: %q}}}`, operatorNS, sources, server)))

	eventually(t, func(c *assert.CollectT) {
		var synchronizer v1alpha1.SecretSynchronizer
		require.NoError(c, hub.Client.Get(t.Context(), client.ObjectKey{Namespace: operatorNS, Name: sources}, &synchronizer))
		require.Len(c, synchronizer.Status.Clusters, 1)
		assert.Equal(c, new(true), synchronizer.Status.Clusters[0].Reachable, synchronizer.Status.Clusters[0].Message)
	})
	var registered corev1.Secret
	require.NoError(t, hub.Client.Get(t.Context(), client.ObjectKey{Namespace: "argocd", Name: "cluster-" + sources}, &registered))
	assert.Equal(t, server, string(registered.Data["server"]))
	return &registered
}
