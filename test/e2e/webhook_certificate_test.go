package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/test/testbed"
)

func testWebhookFirstStart(t *testing.T, env webhookEnv) {
	secret := env.awaitTrusted()
	for _, replica := range env.replicas {
		env.eventually(func(c *assert.CollectT) { assert.NoError(c, env.probe(replica, "/healthz")) })
		require.Error(t, env.probe(replica, "/readyz"))
		env.awaitCertificate(replica, secret)
	}
	env.awaitServing(env.replicas[0])
}

func testWebhookRenewal(t *testing.T, env webhookEnv) {
	aged := env.awaitTrusted()
	env.makeCertificateExpireSoon(aged)
	env.awaitSecret(testbed.WebhookName, testbed.WebhookName, func(c *assert.CollectT, secret *corev1.Secret) {
		assert.NotEqual(c, aged.Data[corev1.TLSCertKey], secret.Data[corev1.TLSCertKey])
	})
	renewed := env.awaitTrusted()
	assert.Equal(t, aged.Data["ca.crt"], renewed.Data["ca.crt"])

	env.awaitCertificate(env.replicas[0], renewed)
	for _, replica := range env.replicas {
		env.eventually(func(c *assert.CollectT) { assert.NoError(c, env.probe(replica, "/readyz")) })
		env.awaitServing(replica)
	}
}

func testWebhookNewCA(t *testing.T, env webhookEnv) {
	env.patch(env.awaitTrusted(), `data: null`)
	secret := env.awaitTrusted()
	for _, replica := range env.replicas {
		env.eventually(func(c *assert.CollectT) { assert.ErrorContains(c, env.probe(replica, "/readyz"), "certificate failed") })
		require.NoError(t, env.probe(replica, "/healthz"))
		env.awaitCertificate(replica, secret)
	}
	env.awaitServing(env.replicas[0])
}

func testWebhookReapplied(t *testing.T, env webhookEnv) {
	before := env.awaitTrusted()
	_, err := env.hub.Kubectl(t.Context(), "apply", "-k", "config/webhook")
	require.NoError(t, err)
	assert.Equal(t, before.Data, env.awaitTrusted().Data)
	env.awaitServing(env.replicas[0])
}
