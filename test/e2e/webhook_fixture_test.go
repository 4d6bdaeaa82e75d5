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

// webhookScene is a scene whose home sends its pods through the webhook.
type webhookScene struct {
	*scene
	replicas []*testbed.Webhook
}

func newWebhookScene(t *testing.T, hub *testbed.Hub, operator *testbed.Operator, replicas []*testbed.Webhook) webhookScene {
	t.Helper()
	s := webhookScene{newSceneOn(t, hub, operator), replicas}
	s.enable(s.home)
	return s
}

func (s webhookScene) enable(namespace string) {
	s.t.Helper()
	s.patch(newNamespace(namespace, nil), `metadata: {labels: {multicluster-service-account: enabled}}`)
	s.create(&corev1.ServiceAccount{ObjectMeta: named(namespace, "default")}) // This hub has no controller to make it.
}

// importFrom creates an import of the home's default account, and waits for a reason.
func (s webhookScene) importFrom(cluster, name string, reason v1alpha1.Reason) {
	s.t.Helper()
	resource := s.manifest(v1alpha1.GroupVersion.String(), v1alpha1.KindServiceAccountImport, client.ObjectKey{Namespace: s.home, Name: name},
		`{clusterName: `+cluster+`, namespace: `+s.home+`, name: default}`)
	s.create(resource)
	copyAwaitObject(s.scene, s.home, name, func(c *assert.CollectT, current *v1alpha1.ServiceAccountImport) {
		require.NotEmpty(c, current.Status.Conditions)
		assert.Equal(c, string(reason), current.Status.Conditions[0].Reason, "%+v", current.Status)
	})
}

// pod returns a pod with an init container and two others. It has the annotation unless imports is empty.
func (s webhookScene) pod(imports string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: named(s.home, uniqueName("pod")), Spec: corev1.PodSpec{
		AutomountServiceAccountToken: new(false),
		InitContainers:               []corev1.Container{{Name: "init", Image: "app"}},
		Containers:                   []corev1.Container{{Name: "app", Image: "app"}, {Name: "sidecar", Image: "app"}},
	}}
	if imports != "" {
		pod.Annotations = map[string]string{"multicluster.admiralty.io/service-account-import.name": imports}
	}
	return pod
}

// try puts a pod through admission without storing it.
func (s webhookScene) try(pod *corev1.Pod) error {
	return s.hub.Client.Create(s.t.Context(), pod, client.DryRunAll)
}

// awaitServing waits until the API server gets its answers from a replica.
func (s webhookScene) awaitServing(replica *testbed.Webhook) {
	s.t.Helper()
	require.NoError(s.t, replica.Route(s.t.Context()))
	s.eventually(func(c *assert.CollectT) { assert.ErrorContains(c, s.try(s.pod("absent")), "does not exist") })
}

// assertMounts checks that each container has exactly these imports, and returns their volumes.
func (s webhookScene) assertMounts(pod *corev1.Pod, imports ...string) []corev1.Volume {
	s.t.Helper()
	volumes := pod.Spec.Volumes
	require.Len(s.t, volumes, len(imports))
	var want []corev1.VolumeMount
	for i, name := range imports {
		assert.Equal(s.t, name+"-token", volumes[i].Secret.SecretName)
		assert.Nil(s.t, volumes[i].Secret.Optional)
		want = append(want, corev1.VolumeMount{
			Name: volumes[i].Name, ReadOnly: true, MountPath: path.Join("/var/run/secrets/admiralty.io/serviceaccountimports", name),
		})
	}
	for _, container := range append(pod.Spec.InitContainers, pod.Spec.Containers...) {
		assert.Equal(s.t, want, container.VolumeMounts, container.Name)
	}
	return volumes
}

func (s webhookScene) probe(replica *testbed.Webhook, path string) error {
	_, err := process.Get(s.t.Context(), http.DefaultClient, replica.HealthURL+path)
	return err
}

// awaitTrusted waits until the caBundle is the CA of the Secret, and returns the Secret.
func (s webhookScene) awaitTrusted() *corev1.Secret {
	s.t.Helper()
	return s.awaitSecret(testbed.WebhookName, testbed.WebhookName, func(c *assert.CollectT, secret *corev1.Secret) {
		var configuration admissionregistrationv1.MutatingWebhookConfiguration
		require.NoError(c, s.hub.Client.Get(s.t.Context(), client.ObjectKey{Name: testbed.WebhookName}, &configuration))
		require.NotEmpty(c, secret.Data["ca.crt"])
		assert.Equal(c, secret.Data["ca.crt"], configuration.Webhooks[0].ClientConfig.CABundle)
	})
}

// awaitCertificate gives a replica the Secret, and waits until it is ready and serves that certificate.
func (s webhookScene) awaitCertificate(replica *testbed.Webhook, secret *corev1.Secret) {
	s.t.Helper()
	require.NoError(s.t, replica.Mount(s.t.Context()))
	want, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	require.NoError(s.t, err)
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: x509.NewCertPool(), ServerName: webhookServerName}}
	require.True(s.t, dialer.Config.RootCAs.AppendCertsFromPEM(secret.Data["ca.crt"]))
	s.eventually(func(c *assert.CollectT) {
		require.NoError(c, s.probe(replica, "/readyz"))
		conn, err := dialer.DialContext(s.t.Context(), "tcp", replica.Address)
		require.NoError(c, err)
		defer conn.Close()
		assert.True(c, want.Leaf.Equal(conn.(*tls.Conn).ConnectionState().PeerCertificates[0]))
	})
}

// age gives the Secret a certificate of the same CA that has a day left.
func (s webhookScene) age(secret *corev1.Secret) {
	s.t.Helper()
	ca, err := tls.X509KeyPair(secret.Data["ca.crt"], secret.Data["ca.key"])
	require.NoError(s.t, err)
	issuer := rotator.CertRotator{DNSName: webhookServerName, ExtKeyUsages: &[]x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey], err = issuer.CreateCertPEM(
		&rotator.KeyPairArtifacts{Cert: ca.Leaf, Key: ca.PrivateKey.(*rsa.PrivateKey)}, time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour))
	require.NoError(s.t, err)
	require.NoError(s.t, s.hub.Client.Update(s.t.Context(), secret))
}

// webhookWarnings collects what the API server warns of.
type webhookWarnings []string

func (w *webhookWarnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }
