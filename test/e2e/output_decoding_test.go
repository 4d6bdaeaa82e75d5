package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/test/pki"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

func TestArgoCDDecodesEveryOutput(t *testing.T) {
	t.Parallel()

	b64 := base64.StdEncoding.EncodeToString
	login := pki.NewCA("clients").Client("admin")
	secret, tls := secretValue(), fmt.Sprintf(`"insecure": false, "caData": %q`, b64(fakeCA))

	for name, tc := range map[string]struct {
		change func(*kubeconfig)
		config string
	}{
		"a token": {
			func(*kubeconfig) {},
			fmt.Sprintf(`{"bearerToken": %q, "tlsClientConfig": {%s}}`, secret, tls),
		},
		"a client certificate": {
			func(k *kubeconfig) { k.Token, k.ClientCertificateData, k.ClientKeyData = "", login.Cert, login.Key },
			fmt.Sprintf(`{"tlsClientConfig": {%s, "certData": %q, "keyData": %q}}`, tls, b64(login.Cert), b64(login.Key)),
		},
		"basic auth": {
			func(k *kubeconfig) { k.Token, k.Username, k.Password = "", "admin", secret },
			fmt.Sprintf(`{"username": "admin", "password": %q, "tlsClientConfig": {%s}}`, secret, tls),
		},
		"insecure, which client-go refuses beside a CA": {
			func(k *kubeconfig) { k.InsecureSkipTLSVerify = true },
			fmt.Sprintf(`{"bearerToken": %q, "tlsClientConfig": {"insecure": true}}`, secret),
		},
		"a proxy": {
			func(k *kubeconfig) { k.ProxyURL = closedPortURL },
			fmt.Sprintf(`{"bearerToken": %q, "proxyUrl": %q, "tlsClientConfig": {%s}}`, secret, closedPortURL, tls),
		},
		"a server name": {
			func(k *kubeconfig) { k.TLSServerName = "localhost" },
			fmt.Sprintf(`{"bearerToken": %q, "tlsClientConfig": {%s, "serverName": "localhost"}}`, secret, tls),
		},
	} {
		run(t, name, func(t *testing.T, env *testEnv) {
			cluster := fakeCluster()
			cluster.Token = secret
			tc.change(&cluster)

			for maker, output := range bothOutputs(env, cluster) {
				decoded := decodeWithArgoCD(t, output).Cluster
				assert.Equal(t, "demo", decoded.Name, maker)
				assert.Equal(t, cluster.Server, decoded.Server, maker)
				assert.JSONEq(t, tc.config, string(decoded.Config), maker)
				assert.Nil(t, decoded.Shard, maker)
				assert.False(t, decoded.ClusterResources, maker)
			}
		})
	}

	run(t, "project, namespaces, clusterResources, shard 0 and tlsServerName", func(t *testing.T, env *testEnv) {
		r := env.register(`{argocd: {project: team, namespaces: [apps, web], clusterResources: true, shard: 0}, cluster: {tlsServerName: localhost}}`)

		decoded := decodeWithArgoCD(t, r.output).Cluster
		assert.Equal(t, "team", decoded.Project)
		assert.Equal(t, []string{"apps", "web"}, decoded.Namespaces)
		assert.True(t, decoded.ClusterResources)
		assert.Equal(t, new(int64(0)), decoded.Shard)
		assert.Contains(t, string(decoded.Config), `"serverName":"localhost"`)
	})
}

func TestArgoCDLogsIn(t *testing.T) {
	t.Parallel()

	for user, kubeconfigOf := range map[string]func(*testbed.Cluster) []byte{
		testbed.TokenUser: (*testbed.Cluster).TokenKubeconfig,
		testbed.CertUser:  (*testbed.Cluster).CertKubeconfig,
	} {
		run(t, "as "+user, func(t *testing.T, env *testEnv) {
			for maker, output := range bothOutputs(env, parseKubeconfig(t, kubeconfigOf(sharedWorkload.get(t)))) {
				assert.Equal(t, user, decodeWithArgoCD(t, output, "-dial").User, maker)
			}
		})
	}
}

// bothOutputs returns the cluster Secrets that the operator and convert make of a kubeconfig.
func bothOutputs(env *testEnv, cluster kubeconfig) map[string]*corev1.Secret {
	env.t.Helper()
	binary, err := programs.Kubeferry(env.t.Context())
	require.NoError(env.t, err)
	manifest := pipe(env.t, []byte(cluster.String()), binary, "convert", "-f", "-", "--name=demo", "--allow=InsecureTLS,Proxy", "-o", "json")
	var converted corev1.Secret
	require.NoError(env.t, json.Unmarshal(manifest, &converted))

	return map[string]*corev1.Secret{
		"convert":      &converted,
		"the operator": env.registerCluster(cluster, `allow: [InsecureTLS, Proxy]`).output,
	}
}
