package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kubeferry.dev/kubeferry/test/pki"
)

// closedPortURL is a loopback address that refuses connections. Paths under it stand for distinct servers.
const closedPortURL = "https://127.0.0.1:1"

var fakeCA = pki.NewCA("fake").Cert

// kubeconfig is one cluster and its user.
type kubeconfig struct {
	clientcmdapi.Cluster  `json:"cluster"`
	clientcmdapi.AuthInfo `json:"user"`
}

// fakeCluster returns a valid kubeconfig with a unique server URL that refuses connections.
func fakeCluster() kubeconfig {
	var k kubeconfig
	k.Server, k.CertificateAuthorityData = closedPortURL+"/"+uniqueName("cluster"), fakeCA
	return k.withNewToken()
}

// parseKubeconfig returns the current context of a testbed cluster's kubeconfig.
func parseKubeconfig(t *testing.T, data []byte) kubeconfig {
	t.Helper()
	config, err := clientcmd.Load(data)
	require.NoError(t, err)
	current := config.Contexts[config.CurrentContext]
	return kubeconfig{*config.Clusters[current.Cluster], *config.AuthInfos[current.AuthInfo]}
}

func (k kubeconfig) withNewToken() kubeconfig {
	k.Token = secretValue()
	return k
}

// String returns the kubeconfig as YAML. Its cluster, user and context are all named "default".
func (k kubeconfig) String() string {
	return withContexts("default", map[string]kubeconfig{"default": k})
}

// withContexts returns a kubeconfig of several contexts as YAML.
func withContexts(current string, contexts map[string]kubeconfig) string {
	config := clientcmdapi.NewConfig()
	config.CurrentContext = current
	for name, k := range contexts {
		config.Clusters[name], config.AuthInfos[name] = &k.Cluster, &k.AuthInfo
		config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	data, err := clientcmd.Write(*config)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func kubeconfigSecret(namespace, name string, cluster kubeconfig) *corev1.Secret {
	return newSecret(namespace, name, map[string]string{"kubeconfig": cluster.String()})
}

func execPlugin(command string, args ...string) *clientcmdapi.ExecConfig {
	return &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1beta1", Command: command, Args: args}
}
