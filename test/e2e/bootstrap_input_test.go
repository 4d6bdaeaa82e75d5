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

// loginFile writes a kubeconfig whose context is named unlike its cluster and its user.
func (i *importScene) loginFile(context string, k kubeconfig) string {
	i.t.Helper()
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"some-cluster": &k.Cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"some-user": &k.AuthInfo},
		Contexts:       map[string]*clientcmdapi.Context{context: {Cluster: "some-cluster", AuthInfo: "some-user"}},
		CurrentContext: context,
	})
	require.NoError(i.t, err)
	return i.file("kubeconfig", data)
}

// front serves the source under a certificate of another CA, as a gateway does.
func (i *importScene) front(ca *pki.CA) string {
	i.t.Helper()
	behind, err := url.Parse(i.from.Server())
	require.NoError(i.t, err)
	proxy := httputil.NewSingleHostReverseProxy(behind)
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(i.from.Config))
	require.NoError(i.t, err)
	pair := ca.Server("127.0.0.1")
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	require.NoError(i.t, err)
	server := httptest.NewUnstartedServer(proxy)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	i.t.Cleanup(server.Close)
	return server.URL
}

// assertVerifies checks that an import's CA and token work at its server.
func (i *importScene) assertVerifies(secret *corev1.Secret) {
	i.t.Helper()
	c, err := client.New(&rest.Config{
		Host: string(secret.Data["server"]), BearerToken: string(secret.Data["token"]), TLSClientConfig: rest.TLSClientConfig{CAData: secret.Data["ca.crt"]},
	}, client.Options{Mapper: i.from.Client.RESTMapper()})
	require.NoError(i.t, err)
	assert.NoError(i.t, c.List(i.t.Context(), &corev1.PodList{}, client.InNamespace(i.remote)))
}

func TestBootstrapInput(t *testing.T) {
	t.Parallel()

	runImport(t, "a GKE name, a CA in a file and an exec login", func(t *testing.T, i *importScene) {
		context := "gke_project-id_europe-west1-d_" + i.cluster
		i.cluster = "gke-project-id-europe-west1-d-" + i.cluster
		login := parseKubeconfig(t, i.from.TokenKubeconfig())
		login.CertificateAuthority, login.CertificateAuthorityData = i.file("ca.crt", i.from.CA()), nil
		reply := `{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "` + login.Token + `"}}`
		login.AuthInfo = clientcmdapi.AuthInfo{Exec: execPlugin("/bin/cat", i.file("credential.json", []byte(reply)))}

		result := i.succeeds("bootstrap", "--source-kubeconfig", i.loginFile(context, login), "--source-context", context, "--target-name", context, i.allow("pod-lister"))
		assert.Contains(t, result.stdout, "clusterName: "+i.cluster)
		assert.Regexp(t, "loopback.*--source-server", result.stderr)
		i.assertVerifies(i.awaitImported(i.declare(i.team, "pod-lister")))
		i.assertVerifies(i.awaitImported(i.declare(i.team, "pod-lister", func(spec *v1alpha1.ServiceAccountImportSpec) { spec.ClusterName = context })))
	})

	runImport(t, "an EKS ARN and an OIDC login", func(t *testing.T, i *importScene) {
		context := "arn:aws:eks:eu-west-1:123456789012:cluster/" + i.cluster
		i.cluster = "arn-aws-eks-eu-west-1-123456789012-cluster-" + i.cluster
		// An account's token is a JWT that has not expired, which is all that the client asks of an ID token.
		login := createAdministrator(t, i.from).login()
		login.AuthInfo = clientcmdapi.AuthInfo{AuthProvider: &clientcmdapi.AuthProviderConfig{
			Name: "oidc", Config: map[string]string{"idp-issuer-url": nowhere, "client-id": "kubectl", "id-token": login.Token},
		}}
		i.succeeds("bootstrap", "--source-kubeconfig", i.loginFile(context, login), "--target-name", context, i.allow("pod-lister"))
		i.assertVerifies(i.awaitImported(i.declare(i.team, "pod-lister")))
	})

	runImport(t, "the CA is the one that verifies the server, outside a gateway and inside", func(t *testing.T, i *importScene) {
		outer := pki.NewCA("gateway")
		login := parseKubeconfig(t, i.from.TokenKubeconfig())
		login.Server, login.CertificateAuthorityData = i.front(outer), outer.Cert
		through := "--source-kubeconfig=" + i.loginFile("gateway", login)
		_, secret := i.imported(through)
		assert.Equal(t, outer.Cert, secret.Data["ca.crt"])
		i.assertVerifies(secret)

		i.bootstrap(through, "--source-server", i.from.Server())
		secret = i.awaitRenewed(secret)
		assert.Equal(t, i.from.CA(), secret.Data["ca.crt"])
		i.assertVerifies(secret)

		assertExplains(t, i.fails(i.command("--source-server", login.Server)...), "no CA")
	})

	runImport(t, "what blocks it is named, and nothing is changed", func(t *testing.T, i *importScene) {
		away, stale := parseKubeconfig(t, i.from.TokenKubeconfig()), parseKubeconfig(t, i.from.TokenKubeconfig()).withNewToken()
		away.Server = nowhere
		taken := newSecret(testbed.OperatorNamespace, "cluster-"+uniqueName("taken"), nil)
		i.create(taken)
		for cause, flags := range map[string][]string{
			"swapped":                       {"--source-kubeconfig", i.kubeconfig, "--target-kubeconfig", i.from.KubeconfigPath()},
			`no context "typo"`:             {"--source-context", "typo"},
			"connection refused":            {"--source-kubeconfig", i.loginFile("away", away)},
			"does not accept the login":     {"--source-kubeconfig", i.loginFile("stale", stale)},
			"administrator":                 {"--source-kubeconfig", i.loginFile("weak", createAccount(t, i.from).login())},
			"target: secrets is forbidden":  {"--target-kubeconfig", i.reader("configmaps").kubeconfig},
			"--operator-namespace":          {"--operator-namespace", "absent"},
			"no namespace absent":           {"--allow", "a=absent/b"},
			"is not of the form <namespace": {"--allow", "default/pod-lister"},
			"reserved":                      {"--source-name", "in-cluster"},
			"https://host":                  {"--source-server", "127.0.0.1:1"},
			"not made by bootstrap":         {"--source-name", strings.TrimPrefix(taken.Name, "cluster-")},
		} {
			assert.Contains(t, i.fails(i.command(flags...)...), cause)
		}
		err := i.from.Client.Get(t.Context(), client.ObjectKey{Namespace: "kube-system", Name: i.linkName()}, &corev1.ServiceAccount{})
		assert.True(t, apierrors.IsNotFound(err), "%v", err)
		i.awaitGone(newSecret(testbed.OperatorNamespace, "cluster-"+i.cluster, nil))
		i.assertUntouched(taken)
	})

	runImport(t, "a server that never answers is named, with what to check", func(t *testing.T, i *importScene) {
		silent := parseKubeconfig(t, i.from.TokenKubeconfig())
		silent.Server = new(switchboard).listen(t, neverAnswer)
		assertExplains(t, i.fails(i.command("--source-kubeconfig", i.loginFile("silent", silent))...), silent.Server+`, the server of context "silent", does not answer`)
	})

	run(t, "a source without admission policies is warned of, and one without a token controller is named", func(t *testing.T, s *scene) {
		i := newImportScene(s, testbed.NewCluster(t, testbed.Options{APIServerFlags: []string{
			"--runtime-config=admissionregistration.k8s.io/v1/validatingadmissionpolicies=false,admissionregistration.k8s.io/v1/validatingadmissionpolicybindings=false",
			"--disable-admission-plugins=ValidatingAdmissionPolicy",
		}}))
		result := i.execute(i.binary(), nil, i.command(i.allow("pod-lister"))...)
		assert.Equal(t, 1, result.code)
		assert.Contains(t, result.stderr, "no ValidatingAdmissionPolicy API")
		assert.Contains(t, result.stderr, "token controller")
	})
}
