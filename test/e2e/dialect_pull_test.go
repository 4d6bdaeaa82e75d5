package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// dialectGrant returns the annotations with which a tool lets namespaces pull.
func dialectGrant(tool, namespaces string) map[string]string {
	key := map[string]string{"mittwald": "replication-allowed", "reflector": "reflection-allowed"}[tool]
	return dialectKeys(tool, key, "True", key+"-namespaces", namespaces)
}

func dialectPulls(run dialectRun) {
	run("a placeholder that is applied again is filled again, and keeps its own keys", func(t *testing.T, s dialectScene) {
		source := newSecret(s.home, "tls", map[string]string{"tls.crt": "certificate", "tls.key": secretValue()})
		source.Type, source.Annotations = corev1.SecretTypeTLS, dialectGrant("mittwald", s.a)
		s.create(source)
		manifest := filepath.Join(t.TempDir(), "placeholder.yaml")
		require.NoError(t, os.WriteFile(manifest, []byte(`{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, data: {tls.crt: "", tls.key: "", own: eA==},
  metadata: {namespace: `+s.a+`, name: tls, annotations: {replicator.v1.mittwald.de/replicate-from: `+keyOf(source)+`}}}`), 0o600))

		var versions []*corev1.Secret
		for range 2 {
			_, err := s.hub.Kubectl(t.Context(), "apply", "-f", manifest)
			require.NoError(t, err)
			versions = append(versions, s.awaitSecret(s.a, "tls", func(c *assert.CollectT, filled *corev1.Secret) {
				assert.Equal(c, map[string][]byte{"tls.crt": source.Data["tls.crt"], "tls.key": source.Data["tls.key"], "own": []byte("x")}, filled.Data)
			}))
		}
		assert.Equal(t, versions[0].UID, versions[1].UID)
		assert.NotEqual(t, versions[0].ResourceVersion, versions[1].ResourceVersion, "the second apply blanks it")

		s.annotate(source, nil)
		s.awaitSecret(s.a, "tls", func(c *assert.CollectT, emptied *corev1.Secret) {
			assert.Empty(c, emptied.Data["tls.key"])
			assert.Equal(c, "x", string(emptied.Data["own"]))
		})
	})

	for _, tool := range []string{"mittwald", "reflector"} {
		run(tool+" fills a placeholder only under a grant, even in a trusted namespace", func(t *testing.T, s dialectScene) {
			source := s.remoteSource(s.home, dialectGrant(tool, s.a))
			granted := s.placeholder(tool, s.a, source)
			for _, refused := range []*corev1.Secret{s.placeholder(tool, s.b, source), s.placeholder(tool, s.namespace("trusted"), source)} {
				s.awaitEvent(refused, v1alpha1.ReasonNotAllowed)
				s.assertUntouched(refused)
			}
			s.remoteAwaitValue(s.a, granted.Name, "1")
			s.setData(source, map[string]string{"v": "2"})
			s.remoteAwaitValue(s.a, granted.Name, "2")

			s.annotate(source, dialectGrant(tool, s.c))
			emptied := s.remoteAwaitValue(s.a, granted.Name, "")
			assert.Empty(t, emptied.Data)
			assert.Equal(t, granted.UID, emptied.UID)
			s.annotate(source, dialectGrant(tool, s.a))
			s.remoteAwaitValue(s.a, granted.Name, "2")
		})

		run("a placeholder that loses "+tool+"'s annotation keeps its data, and not the markers", func(t *testing.T, s dialectScene) {
			source := s.remoteSource(s.home, dialectGrant(tool, s.a))
			target := s.placeholder(tool, s.a, source)
			filled := s.remoteAwaitValue(s.a, target.Name, "1")
			for key := range target.Annotations {
				s.patch(filled, `metadata: {annotations: {%s: null}}`, key)
			}
			released := s.awaitSecret(s.a, target.Name, func(c *assert.CollectT, secret *corev1.Secret) {
				assert.Empty(c, secret.Labels)
				assert.Empty(c, secret.Annotations)
			})
			assert.Equal(t, source.Data, released.Data)
		})

		run("an unreadable grant of "+tool+"'s empties nothing", func(_ *testing.T, s dialectScene) {
			source := s.remoteSource(s.home, dialectGrant(tool, s.a))
			filled := s.remoteAwaitValue(s.a, s.placeholder(tool, s.a, source).Name, "1")
			s.annotate(source, dialectGrant(tool, "team-("))
			s.awaitEvent(source, v1alpha1.ReasonInvalidAnnotation)
			s.catchUp()
			s.assertUntouched(filled)
		})
	}

	run("mittwald's grant without a list denies, for a ConfigMap too", func(_ *testing.T, s dialectScene) {
		source := &corev1.ConfigMap{Data: map[string]string{"v": "1"}, ObjectMeta: metav1.ObjectMeta{
			Namespace: s.home, Name: "settings", Annotations: dialectKeys("mittwald", "replication-allowed", "true"),
		}}
		target := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: s.a, Name: "settings", Annotations: dialectKeys("mittwald", "replicate-from", keyOf(source)),
		}}
		s.create(source, target)
		s.awaitEvent(target, v1alpha1.ReasonNotAllowed)
		s.assertUntouched(target)
	})

	run("reflector's grant follows the labels of the namespace that pulls", func(_ *testing.T, s dialectScene) {
		source := s.remoteSource(s.home, dialectKeys("reflector", "reflection-allowed", "true", "reflection-allowed-namespaces-selector", "first="+s.home))
		inA, inB := s.placeholder("reflector", s.a, source), s.placeholder("reflector", s.b, source)
		s.remoteAwaitValue(s.a, inA.Name, "1")
		s.awaitEvent(inB, v1alpha1.ReasonNotAllowed)

		s.patch(newNamespace(s.a, nil), `metadata: {labels: {first: null}}`)
		s.patch(newNamespace(s.b, nil), `metadata: {labels: {first: %s}}`, s.home)
		s.remoteAwaitValue(s.a, inA.Name, "")
		s.remoteAwaitValue(s.b, inB.Name, "1")
	})
}
