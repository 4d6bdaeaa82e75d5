package e2e

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// Every test ends by searching the log, Events, statuses and the outputs' metadata for secrets. These subtests put secrets
// where a message is most likely to quote them.
func TestNoSecretLeaks(t *testing.T) {
	t.Parallel()

	run(t, "from a parser error or a refusal, not even into the metrics", func(t *testing.T, env *testEnv) {
		withProxy, withBadKey := fakeCluster(), fakeCluster()
		withProxy.ProxyURL = "http://user:" + secretValue() + "@127.0.0.1:1"
		withBadKey.ClientCertificateData, withBadKey.ClientKeyData = fakeCA, []byte(secretValue())
		sources := map[string]string{
			"wrong-type": "apiVersion: v1\nkind: Config\nclusters: " + secretValue(),
			"wrong-tag":  "apiVersion: v1\nkind: Config\nusers: !!int " + secretValue(),
			"wrong-kind": "apiVersion: v1\nclusters: []\nkind: " + secretValue(),
			"cut-json":   `{"apiVersion": "v1", "kind": "Config", "users": [{"user": {"token": "` + secretValue(),
			"only-token": secretValue(),
			"proxy":      withProxy.String(),
			"bad-key":    withBadKey.String(),
		}
		for name, kubeconfig := range sources {
			env.create(newSecret(env.ns, name+"-kubeconfig", map[string]string{"kubeconfig": kubeconfig}))
		}
		sync := env.createSynchronizer(``)

		env.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
			assert.EqualValues(c, len(sources), status.Problems, "%+v", status)
		})
		env.awaitEvent(sync, v1alpha1.ReasonInvalidKubeconfig)
		env.awaitEvent(sync, v1alpha1.ReasonUnsafeKubeconfig)
		metrics, err := env.operator.Metrics(t.Context())
		require.NoError(t, err)
		assert.Contains(t, metrics, "# TYPE")
		assertNoSecretIn(t, "the metrics", metrics)
	})

	run(t, "from a server that quotes the request in its error", func(t *testing.T, env *testEnv) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, "no route for "+r.Header.Get("Authorization"), http.StatusBadGateway)
		}))
		t.Cleanup(server.Close)
		cluster := fakeCluster()
		cluster.Server, cluster.CertificateAuthorityData = server.URL, nil
		r := env.registerCluster(cluster, `allow: [PlainHTTP]`)

		env.awaitReachable(r.sync, false)
		assert.NotContains(t, r.sync.Status.Clusters[0].Message, cluster.Token)
	})
}
