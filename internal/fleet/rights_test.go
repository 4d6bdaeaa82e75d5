package fleet_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kubeferry.dev/kubeferry/internal/fleet"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/test/testbed"
)

func TestRightsBehindAWebhookAuthorizer(t *testing.T) {
	// The authorizer lets the account "writer" create Secrets in the namespace "shop", and has no opinion on anything else.
	authorizer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var review authorizationv1.SubjectAccessReview
		assert.NoError(t, json.NewDecoder(req.Body).Decode(&review))
		asked := review.Spec.ResourceAttributes
		review.Status.Allowed = review.Spec.User == "system:serviceaccount:default:writer" &&
			asked != nil && asked.Namespace == "shop" && asked.Verb == "create" && asked.Resource == "secrets"
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(authorizer.Close)
	config, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"webhook": {Server: authorizer.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"webhook": {Cluster: "webhook"}},
		CurrentContext: "webhook",
	})
	require.NoError(t, err)
	configFile := filepath.Join(t.TempDir(), "webhook")
	require.NoError(t, os.WriteFile(configFile, config, 0o600))
	apiServer := testbed.NewCluster(t, testbed.Options{APIServerFlags: []string{
		"--authorization-mode=Webhook", // It is added to the test bed's RBAC.
		"--authorization-webhook-config-file=" + configFile, "--authorization-webhook-version=v1",
	}})

	logIn := func(account string) *fleet.Connection {
		require.NoError(t, apiServer.Client.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: account}}))
		kubeconfig, err := apiServer.AccountKubeconfig(t.Context(), "default", account)
		require.NoError(t, err)
		login, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
		require.NoError(t, err)
		conn, err := fleet.Dial(cluster.Cluster{
			Endpoint: cluster.Endpoint{Server: apiServer.Server(), CA: apiServer.CA()}, Credential: cluster.Credential{Token: login.BearerToken},
		})
		require.NoError(t, err)
		t.Cleanup(conn.Close)
		return conn
	}

	health := logIn("nobody").Probe(t.Context(), nil)
	require.ErrorContains(t, health.Err, "no rights in namespace default")
	assert.True(t, health.Rejected)

	writer := logIn("writer")
	require.NoError(t, writer.Probe(t.Context(), []string{"shop"}).Err)
	require.ErrorContains(t, writer.Probe(t.Context(), []string{"shop", "bank"}).Err, "no rights in namespace bank")
}
