package testbed_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/test/testbed"
)

const (
	waitTimeout  = 3 * time.Minute
	pollInterval = 50 * time.Millisecond
)

func connect(t *testing.T, kubeconfig []byte) client.Client {
	t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	require.NoError(t, err)
	c, err := client.New(config, client.Options{Scheme: testbed.Scheme})
	require.NoError(t, err)
	return c
}

// clusterUID returns the UID of kube-system in the cluster that a kubeconfig leads to.
func clusterUID(t *testing.T, kubeconfig []byte) (types.UID, error) {
	t.Helper()
	var namespace corev1.Namespace
	err := connect(t, kubeconfig).Get(t.Context(), client.ObjectKey{Name: metav1.NamespaceSystem}, &namespace)
	return namespace.UID, err
}

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := testbed.NewCluster(t, testbed.Options{})

	t.Run("requests are recorded by user", func(t *testing.T) {
		user := connect(t, cluster.TokenKubeconfig())
		note := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "note"}}
		require.NoError(t, user.Create(t.Context(), note))
		require.NoError(t, user.Get(t.Context(), client.ObjectKeyFromObject(note), note))
		require.NoError(t, connect(t, cluster.CertKubeconfig()).Delete(t.Context(), note))

		request := func(verb string, code int) testbed.Requests {
			return testbed.Requests{{Verb: verb, Resource: "configmaps", Namespace: "default", Name: "note", Code: code}}
		}
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			requests, err := cluster.RequestsBy(testbed.TokenUser)
			require.NoError(t, err)
			assert.Equal(t, request("create", http.StatusCreated), requests.Writes())
			assert.Equal(t, request("get", http.StatusOK), requests.Reads())
		}, waitTimeout, pollInterval)
	})

	t.Run("a restarted API server has its data", func(t *testing.T) {
		before, err := clusterUID(t, cluster.CertKubeconfig())
		require.NoError(t, err)

		cluster.StopAPIServer()
		_, err = clusterUID(t, cluster.CertKubeconfig())
		require.Error(t, err)

		require.NoError(t, cluster.StartAPIServer(t.Context()))
		after, err := clusterUID(t, cluster.CertKubeconfig())
		require.NoError(t, err)
		assert.Equal(t, before, after)
	})

	for name, want := range map[string]struct {
		how                       testbed.Recreation
		sameServer, oldLoginWorks bool
	}{
		"recreated on a new port, it keeps nothing":            {testbed.NewPort, false, false},
		"recreated with a new CA, it keeps its address":        {testbed.NewCA, true, false},
		"recreated with its credentials, only its UID changes": {testbed.SameCredentials, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			server, old := cluster.Server(), cluster.TokenKubeconfig()
			before, err := clusterUID(t, old)
			require.NoError(t, err)

			require.NoError(t, cluster.Recreate(t.Context(), want.how))

			after, err := clusterUID(t, cluster.CertKubeconfig())
			require.NoError(t, err)
			assert.NotEqual(t, before, after)
			assert.Equal(t, want.sameServer, cluster.Server() == server)
			_, err = clusterUID(t, old)
			assert.Equal(t, want.oldLoginWorks, err == nil, "the old kubeconfig gave %v", err)
		})
	}
}
