package e2e

import (
	"crypto/tls"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/pki"
	"kubeferry.dev/kubeferry/test/testbed"
)

// writeKubeconfig writes a kubeconfig whose context has a different name from its cluster and its user.
func (env *importEnv) writeKubeconfig(context string, k kubeconfig) string {
	env.t.Helper()
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"some-cluster": &k.Cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"some-user": &k.AuthInfo},
		Contexts:       map[string]*clientcmdapi.Context{context: {Cluster: "some-cluster", AuthInfo: "some-user"}},
		CurrentContext: context,
	})
	require.NoError(env.t, err)
	return env.writeFile("kubeconfig", data)
}

// startGateway serves the source under a certificate of another CA, as a gateway does.
func (env *importEnv) startGateway(ca *pki.CA) string {
	env.t.Helper()
	behind, err := url.Parse(env.sourceCluster.Server())
	require.NoError(env.t, err)
	proxy := httputil.NewSingleHostReverseProxy(behind)
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(env.sourceCluster.Config))
	require.NoError(env.t, err)
	pair := ca.Server("127.0.0.1")
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	require.NoError(env.t, err)
	server := httptest.NewUnstartedServer(proxy)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	env.t.Cleanup(server.Close)
	return server.URL
}

// assertCanConnect checks that an import's CA and token work at its server.
func (env *importEnv) assertCanConnect(secret *corev1.Secret) {
	env.t.Helper()
	c, err := client.New(&rest.Config{
		Host: string(secret.Data["server"]), BearerToken: string(secret.Data["token"]), TLSClientConfig: rest.TLSClientConfig{CAData: secret.Data["ca.crt"]},
	}, client.Options{Mapper: env.sourceCluster.Client.RESTMapper()})
	require.NoError(env.t, err)
	assert.NoError(env.t, c.List(env.t.Context(), &corev1.PodList{}, client.InNamespace(env.remoteNS)))
}

func TestBootstrapInput(t *testing.T) {
	t.Parallel()

	runImport(t, "a GKE name, a CA in a file and an exec login", func(t *testing.T, env *importEnv) {
		context := "gke_project-id_europe-west1-d_" + env.cluster
		env.cluster = "gke-project-id-europe-west1-d-" + env.cluster
		login := parseKubeconfig(t, env.sourceCluster.TokenKubeconfig())
		login.CertificateAuthority, login.CertificateAuthorityData = env.writeFile("ca.crt", env.sourceCluster.CA()), nil
		reply := `{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "` + login.Token + `"}}`
		login.AuthInfo = clientcmdapi.AuthInfo{Exec: execPlugin("/bin/cat", env.writeFile("credential.json", []byte(reply)))}

		result := env.succeeds("bootstrap", "--source-kubeconfig", env.writeKubeconfig(context, login), "--source-context", context, "--target-name", context, env.allowFlag("pod-lister"))
		assert.Contains(t, result.stdout, "clusterName: "+env.cluster)
		assert.Regexp(t, "loopback.*--source-server", result.stderr)
		env.assertCanConnect(env.awaitImported(env.createImport(env.team, "pod-lister")))
		env.assertCanConnect(env.awaitImported(env.createImport(env.team, "pod-lister", func(spec *v1alpha1.ServiceAccountImportSpec) { spec.ClusterName = context })))
	})

	runImport(t, "an EKS ARN and an OIDC login", func(t *testing.T, env *importEnv) {
		context := "arn:aws:eks:eu-west-1:123456789012:cluster/" + env.cluster
		env.cluster = "arn-aws-eks-eu-west-1-123456789012-cluster-" + env.cluster
		// A ServiceAccount token can serve as the ID token, because client-go only requires an unexpired JWT.
		login := createAdministrator(t, env.sourceCluster).newKubeconfig()
		login.AuthInfo = clientcmdapi.AuthInfo{AuthProvider: &clientcmdapi.AuthProviderConfig{
			Name: "oidc", Config: map[string]string{"idp-issuer-url": closedPortURL, "client-id": "kubectl", "id-token": login.Token},
		}}
		env.succeeds("bootstrap", "--source-kubeconfig", env.writeKubeconfig(context, login), "--target-name", context, env.allowFlag("pod-lister"))
		env.assertCanConnect(env.awaitImported(env.createImport(env.team, "pod-lister")))
	})

	runImport(t, "the CA is the one that verifies the server, outside a gateway and inside", func(t *testing.T, env *importEnv) {
		outer := pki.NewCA("gateway")
		login := parseKubeconfig(t, env.sourceCluster.TokenKubeconfig())
		login.Server, login.CertificateAuthorityData = env.startGateway(outer), outer.Cert
		through := "--source-kubeconfig=" + env.writeKubeconfig("gateway", login)
		_, secret := env.bootstrapAndImport(through)
		assert.Equal(t, outer.Cert, secret.Data["ca.crt"])
		env.assertCanConnect(secret)

		env.bootstrap(through, "--source-server", env.sourceCluster.Server())
		secret = env.awaitRenewed(secret)
		assert.Equal(t, env.sourceCluster.CA(), secret.Data["ca.crt"])
		env.assertCanConnect(secret)

		assertCauseAndRemedy(t, env.fails(env.bootstrapArgs("--source-server", login.Server)...), "no CA")
	})

	runImport(t, "the error names what blocks it, and nothing is changed", func(t *testing.T, env *importEnv) {
		away, stale := parseKubeconfig(t, env.sourceCluster.TokenKubeconfig()), parseKubeconfig(t, env.sourceCluster.TokenKubeconfig()).withNewToken()
		away.Server = closedPortURL
		taken := newSecret(testbed.OperatorNamespace, "cluster-"+uniqueName("taken"), nil)
		env.create(taken)
		for cause, flags := range map[string][]string{
			"swapped":                       {"--source-kubeconfig", env.kubeconfig, "--target-kubeconfig", env.sourceCluster.KubeconfigPath()},
			`no context "typo"`:             {"--source-context", "typo"},
			"connection refused":            {"--source-kubeconfig", env.writeKubeconfig("away", away)},
			"does not accept the login":     {"--source-kubeconfig", env.writeKubeconfig("stale", stale)},
			"administrator":                 {"--source-kubeconfig", env.writeKubeconfig("weak", createAccount(t, env.sourceCluster).newKubeconfig())},
			"target: secrets is forbidden":  {"--target-kubeconfig", env.readerCLI("configmaps").kubeconfig},
			"--operator-namespace":          {"--operator-namespace", "absent"},
			"no namespace absent":           {"--allow", "a=absent/b"},
			"is not of the form <namespace": {"--allow", "default/pod-lister"},
			"reserved":                      {"--source-name", "in-cluster"},
			"https://host":                  {"--source-server", "127.0.0.1:1"},
			"not made by bootstrap":         {"--source-name", strings.TrimPrefix(taken.Name, "cluster-")},
		} {
			assert.Contains(t, env.fails(env.bootstrapArgs(flags...)...), cause)
		}
		err := env.sourceCluster.Client.Get(t.Context(), client.ObjectKey{Namespace: "kube-system", Name: env.linkName()}, &corev1.ServiceAccount{})
		assert.True(t, apierrors.IsNotFound(err), "%v", err)
		env.awaitGone(newSecret(testbed.OperatorNamespace, "cluster-"+env.cluster, nil))
		env.assertUnchanged(taken)
	})

	runImport(t, "a server that never answers is named, with what to check", func(t *testing.T, env *importEnv) {
		silent := parseKubeconfig(t, env.sourceCluster.TokenKubeconfig())
		silent.Server = new(connectionCounter).listen(t, neverAnswer)
		assertCauseAndRemedy(t, env.fails(env.bootstrapArgs("--source-kubeconfig", env.writeKubeconfig("silent", silent))...), silent.Server+`, the server of context "silent", does not answer`)
	})

	run(t, "a source without admission policies gives a warning, and one without a token controller gives an error", func(t *testing.T, base *testEnv) {
		env := newImportEnv(base, testbed.NewCluster(t, testbed.Options{APIServerFlags: []string{
			"--runtime-config=admissionregistration.k8s.io/v1/validatingadmissionpolicies=false,admissionregistration.k8s.io/v1/validatingadmissionpolicybindings=false",
			"--disable-admission-plugins=ValidatingAdmissionPolicy",
		}}))
		result := env.execute(env.binary(), nil, env.bootstrapArgs(env.allowFlag("pod-lister"))...)
		assert.Equal(t, 1, result.code)
		assert.Contains(t, result.stderr, "no ValidatingAdmissionPolicy API")
		assert.Contains(t, result.stderr, "token controller")
	})
}
