package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/test/testbed"
)

func webhookFirstStart(t *testing.T, s webhookScene) {
	secret := s.awaitTrusted()
	for _, replica := range s.replicas {
		s.eventually(func(c *assert.CollectT) { assert.NoError(c, s.probe(replica, "/healthz")) })
		require.Error(t, s.probe(replica, "/readyz"))
		s.awaitCertificate(replica, secret)
	}
	s.awaitServing(s.replicas[0])
}

func webhookRenewal(t *testing.T, s webhookScene) {
	aged := s.awaitTrusted()
	s.age(aged)
	s.awaitSecret(testbed.WebhookName, testbed.WebhookName, func(c *assert.CollectT, secret *corev1.Secret) {
		assert.NotEqual(c, aged.Data[corev1.TLSCertKey], secret.Data[corev1.TLSCertKey])
	})
	renewed := s.awaitTrusted()
	assert.Equal(t, aged.Data["ca.crt"], renewed.Data["ca.crt"])

	s.awaitCertificate(s.replicas[0], renewed)
	for _, replica := range s.replicas {
		require.NoError(t, s.probe(replica, "/readyz"))
		s.awaitServing(replica)
	}
}

func webhookNewCA(t *testing.T, s webhookScene) {
	s.patch(s.awaitTrusted(), `data: null`)
	secret := s.awaitTrusted()
	for _, replica := range s.replicas {
		s.eventually(func(c *assert.CollectT) { assert.ErrorContains(c, s.probe(replica, "/readyz"), "certificate failed") })
		require.NoError(t, s.probe(replica, "/healthz"))
		s.awaitCertificate(replica, secret)
	}
	s.awaitServing(s.replicas[0])
}

func webhookReapplied(t *testing.T, s webhookScene) {
	before := s.awaitTrusted()
	_, err := s.hub.Kubectl(t.Context(), "apply", "-k", "config/webhook")
	require.NoError(t, err)
	assert.Equal(t, before.Data, s.awaitTrusted().Data)
	s.awaitServing(s.replicas[0])
}
