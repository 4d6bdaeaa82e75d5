package e2e

import (
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"path"
	"testing"
	"time"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/process"
)

const webhookServerName = testbed.WebhookName + "." + testbed.WebhookName + ".svc"

// webhookEnv is a testEnv whose namespace has the label that turns the webhook on.
type webhookEnv struct {
	*testEnv
	replicas []*testbed.Webhook
}

func newWebhookEnv(t *testing.T, hub *testbed.Hub, operator *testbed.Operator, replicas []*testbed.Webhook) webhookEnv {
	t.Helper()
	env := webhookEnv{newEnvOn(t, hub, operator), replicas}
	env.enable(env.ns)
	// Admission reads the namespace's labels from a cache. With the label, this pod is refused whether or not a replica answers.
	env.eventually(func(c *assert.CollectT) {
		assert.ErrorContains(c, env.dryRunCreate(env.pod("absent")), "imports.kubeferry.dev")
	})
	return env
}

func (env webhookEnv) enable(namespace string) {
	env.t.Helper()
	env.patch(newNamespace(namespace, nil), `metadata: {labels: {multicluster-service-account: enabled}}`)
	env.create(&corev1.ServiceAccount{ObjectMeta: named(namespace, "default")}) // This hub has no controller to make it.
}

// importFrom creates an import of the default ServiceAccount of env.ns, and waits for a reason.
func (env webhookEnv) importFrom(cluster, name string, reason v1alpha1.Reason) {
	env.t.Helper()
	resource := env.manifest(v1alpha1.GroupVersion.String(), v1alpha1.KindServiceAccountImport, client.ObjectKey{Namespace: env.ns, Name: name},
		`{clusterName: `+cluster+`, namespace: `+env.ns+`, name: default}`)
	env.create(resource)
	awaitObject(env.testEnv, env.ns, name, func(c *assert.CollectT, current *v1alpha1.ServiceAccountImport) {
		require.NotEmpty(c, current.Status.Conditions)
		assert.Equal(c, string(reason), current.Status.Conditions[0].Reason, "%+v", current.Status)
	})
}

// pod returns a pod with an init container and two others. It has the annotation unless imports is empty.
func (env webhookEnv) pod(imports string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: named(env.ns, uniqueName("pod")), Spec: corev1.PodSpec{
		AutomountServiceAccountToken: new(false),
		InitContainers:               []corev1.Container{{Name: "init", Image: "app"}},
		Containers:                   []corev1.Container{{Name: "app", Image: "app"}, {Name: "sidecar", Image: "app"}},
	}}
	if imports != "" {
		pod.Annotations = map[string]string{"multicluster.admiralty.io/service-account-import.name": imports}
	}
	return pod
}

// dryRunCreate puts a pod through admission without storing it.
func (env webhookEnv) dryRunCreate(pod *corev1.Pod) error {
	return env.hub.Client.Create(env.t.Context(), pod, client.DryRunAll)
}

// awaitServing waits until the API server gets its answers from a replica.
func (env webhookEnv) awaitServing(replica *testbed.Webhook) {
	env.t.Helper()
	require.NoError(env.t, replica.Route(env.t.Context()))
	env.eventually(func(c *assert.CollectT) {
		assert.ErrorContains(c, env.dryRunCreate(env.pod("absent")), "does not exist")
	})
}

// assertMounts checks that each container has exactly these imports, and returns their volumes.
func (env webhookEnv) assertMounts(pod *corev1.Pod, imports ...string) []corev1.Volume {
	env.t.Helper()
	volumes := pod.Spec.Volumes
	require.Len(env.t, volumes, len(imports))
	var want []corev1.VolumeMount
	for i, name := range imports {
		assert.Equal(env.t, name+"-token", volumes[i].Secret.SecretName)
		assert.Nil(env.t, volumes[i].Secret.Optional)
		want = append(want, corev1.VolumeMount{
			Name: volumes[i].Name, ReadOnly: true, MountPath: path.Join("/var/run/secrets/admiralty.io/serviceaccountimports", name),
		})
	}
	for _, container := range append(pod.Spec.InitContainers, pod.Spec.Containers...) {
		assert.Equal(env.t, want, container.VolumeMounts, container.Name)
	}
	return volumes
}

func (env webhookEnv) probe(replica *testbed.Webhook, path string) error {
	_, err := process.Get(env.t.Context(), http.DefaultClient, replica.HealthURL+path)
	return err
}

// awaitTrusted waits until the caBundle is the CA of the Secret, and returns the Secret.
func (env webhookEnv) awaitTrusted() *corev1.Secret {
	env.t.Helper()
	return env.awaitSecret(testbed.WebhookName, testbed.WebhookName, func(c *assert.CollectT, secret *corev1.Secret) {
		var configuration admissionregistrationv1.MutatingWebhookConfiguration
		require.NoError(c, env.hub.Client.Get(env.t.Context(), client.ObjectKey{Name: testbed.WebhookName}, &configuration))
		require.NotEmpty(c, secret.Data["ca.crt"])
		assert.Equal(c, secret.Data["ca.crt"], configuration.Webhooks[0].ClientConfig.CABundle)
	})
}

// awaitCertificate gives a replica the Secret, and waits until it is ready and serves that certificate.
func (env webhookEnv) awaitCertificate(replica *testbed.Webhook, secret *corev1.Secret) {
	env.t.Helper()
	require.NoError(env.t, replica.Mount(env.t.Context()))
	want, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	require.NoError(env.t, err)
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: x509.NewCertPool(), ServerName: webhookServerName}}
	require.True(env.t, dialer.Config.RootCAs.AppendCertsFromPEM(secret.Data["ca.crt"]))
	env.eventually(func(c *assert.CollectT) {
		require.NoError(c, env.probe(replica, "/readyz"))
		conn, err := dialer.DialContext(env.t.Context(), "tcp", replica.Address)
		require.NoError(c, err)
		defer conn.Close()
		assert.True(c, want.Leaf.Equal(conn.(*tls.Conn).ConnectionState().PeerCertificates[0]))
	})
}

// makeCertificateExpireSoon replaces the certificate in the Secret with one from the same CA that expires in a day.
func (env webhookEnv) makeCertificateExpireSoon(secret *corev1.Secret) {
	env.t.Helper()
	ca, err := tls.X509KeyPair(secret.Data["ca.crt"], secret.Data["ca.key"])
	require.NoError(env.t, err)
	issuer := rotator.CertRotator{DNSName: webhookServerName, ExtKeyUsages: &[]x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey], err = issuer.CreateCertPEM(
		&rotator.KeyPairArtifacts{Cert: ca.Leaf, Key: ca.PrivateKey.(*rsa.PrivateKey)}, time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour))
	require.NoError(env.t, err)
	require.NoError(env.t, env.hub.Client.Update(env.t.Context(), secret))
}

// webhookWarnings collects the warnings that the API server returns.
type webhookWarnings []string

func (w *webhookWarnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }
