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

// grantAnnotations returns the annotations with which a tool lets namespaces pull.
func grantAnnotations(tool, namespaces string) map[string]string {
	key := map[string]string{"mittwald": "replication-allowed", "reflector": "reflection-allowed"}[tool]
	return toolAnnotations(tool, key, "True", key+"-namespaces", namespaces)
}

func testDialectPulls(run dialectRun) {
	run("a placeholder that is applied again is filled again, and keeps its own keys", func(t *testing.T, env dialectEnv) {
		source := newSecret(env.ns, "tls", map[string]string{"tls.crt": "certificate", "tls.key": secretValue()})
		source.Type, source.Annotations = corev1.SecretTypeTLS, grantAnnotations("mittwald", env.a)
		env.create(source)
		manifest := filepath.Join(t.TempDir(), "placeholder.yaml")
		require.NoError(t, os.WriteFile(manifest, []byte(`{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, data: {tls.crt: "", tls.key: "", own: eA==},
  metadata: {namespace: `+env.a+`, name: tls, annotations: {replicator.v1.mittwald.de/replicate-from: `+keyOf(source)+`}}}`), 0o600))

		var versions []*corev1.Secret
		for range 2 {
			_, err := env.hub.Kubectl(t.Context(), "apply", "-f", manifest)
			require.NoError(t, err)
			versions = append(versions, env.awaitSecret(env.a, "tls", func(c *assert.CollectT, filled *corev1.Secret) {
				assert.Equal(c, map[string][]byte{"tls.crt": source.Data["tls.crt"], "tls.key": source.Data["tls.key"], "own": []byte("x")}, filled.Data)
			}))
		}
		assert.Equal(t, versions[0].UID, versions[1].UID)
		assert.NotEqual(t, versions[0].ResourceVersion, versions[1].ResourceVersion, "the second apply blanks it")

		env.annotate(source, nil)
		env.awaitSecret(env.a, "tls", func(c *assert.CollectT, emptied *corev1.Secret) {
			assert.Empty(c, emptied.Data["tls.key"])
			assert.Equal(c, "x", string(emptied.Data["own"]))
		})
	})

	for _, tool := range []string{"mittwald", "reflector"} {
		run(tool+" fills a placeholder only under a grant, even in a trusted namespace", func(t *testing.T, env dialectEnv) {
			source := env.createSource(env.ns, grantAnnotations(tool, env.a))
			granted := env.createPlaceholder(tool, env.a, source)
			for _, refused := range []*corev1.Secret{env.createPlaceholder(tool, env.b, source), env.createPlaceholder(tool, env.createNamespace("trusted"), source)} {
				env.awaitEvent(refused, v1alpha1.ReasonNotAllowed)
				env.assertUnchanged(refused)
			}
			env.awaitValue(env.a, granted.Name, "1")
			env.setData(source, map[string]string{"v": "2"})
			env.awaitValue(env.a, granted.Name, "2")

			env.annotate(source, grantAnnotations(tool, env.c))
			emptied := env.awaitValue(env.a, granted.Name, "")
			assert.Empty(t, emptied.Data)
			assert.Equal(t, granted.UID, emptied.UID)
			env.annotate(source, grantAnnotations(tool, env.a))
			env.awaitValue(env.a, granted.Name, "2")
		})

		run("a placeholder that loses "+tool+"'s annotation keeps its data, and not the markers", func(t *testing.T, env dialectEnv) {
			source := env.createSource(env.ns, grantAnnotations(tool, env.a))
			target := env.createPlaceholder(tool, env.a, source)
			filled := env.awaitValue(env.a, target.Name, "1")
			for key := range target.Annotations {
				env.patch(filled, `metadata: {annotations: {%s: null}}`, key)
			}
			released := env.awaitSecret(env.a, target.Name, func(c *assert.CollectT, secret *corev1.Secret) {
				assert.Empty(c, secret.Labels)
				assert.Empty(c, secret.Annotations)
			})
			assert.Equal(t, source.Data, released.Data)
		})

		run("an unreadable grant of "+tool+"'s empties nothing", func(_ *testing.T, env dialectEnv) {
			source := env.createSource(env.ns, grantAnnotations(tool, env.a))
			filled := env.awaitValue(env.a, env.createPlaceholder(tool, env.a, source).Name, "1")
			env.annotate(source, grantAnnotations(tool, "team-("))
			env.awaitEvent(source, v1alpha1.ReasonInvalidAnnotation)
			env.awaitSentinelCopy()
			env.assertUnchanged(filled)
		})
	}

	run("mittwald's grant without a list denies, for a ConfigMap too", func(_ *testing.T, env dialectEnv) {
		source := &corev1.ConfigMap{Data: map[string]string{"v": "1"}, ObjectMeta: metav1.ObjectMeta{
			Namespace: env.ns, Name: "settings", Annotations: toolAnnotations("mittwald", "replication-allowed", "true"),
		}}
		target := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: env.a, Name: "settings", Annotations: toolAnnotations("mittwald", "replicate-from", keyOf(source)),
		}}
		env.create(source, target)
		env.awaitEvent(target, v1alpha1.ReasonNotAllowed)
		env.assertUnchanged(target)
	})

	run("reflector's grant follows the labels of the namespace that pulls", func(_ *testing.T, env dialectEnv) {
		source := env.createSource(env.ns, toolAnnotations("reflector", "reflection-allowed", "true", "reflection-allowed-namespaces-selector", "first="+env.ns))
		inA, inB := env.createPlaceholder("reflector", env.a, source), env.createPlaceholder("reflector", env.b, source)
		env.awaitValue(env.a, inA.Name, "1")
		env.awaitEvent(inB, v1alpha1.ReasonNotAllowed)

		env.patch(newNamespace(env.a, nil), `metadata: {labels: {first: null}}`)
		env.patch(newNamespace(env.b, nil), `metadata: {labels: {first: %s}}`, env.ns)
		env.awaitValue(env.a, inA.Name, "")
		env.awaitValue(env.b, inB.Name, "1")
	})
}
