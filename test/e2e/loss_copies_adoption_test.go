package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopiesThatWereAdopted(t *testing.T) {
	t.Parallel()
	// createMerged creates someone's Secret with the key own, into which mittwald's replicator has merged these keys.
	createMerged := func(env dialectEnv, source *corev1.Secret, keys string, data map[string]string) *corev1.Secret {
		merged := newSecret(env.a, source.Name, data)
		merged.Annotations = toolAnnotations("mittwald", "replicated-at", "2024-05-01T10:00:00Z", "replicated-keys", keys)
		env.create(merged)
		env.annotate(source, pushAnnotations("mittwald", env.a))
		return env.awaitSecret(env.a, source.Name, assertIsCopy)
	}

	t.Run("only the merged keys go when the push ends", func(t *testing.T) {
		env := newCopyEnv(t)
		source := env.createSource(env.ns, nil)
		adopted := createMerged(env, source, "password,v", map[string]string{"own": "x", "v": "0"})
		env.annotate(source, nil)
		env.awaitSecret(env.a, source.Name, func(c *assert.CollectT, released *corev1.Secret) { assert.Empty(c, released.Labels) })
		env.awaitReplicationSync()
		adopted.Data = map[string][]byte{"own": []byte("x")}
		env.assertSecretKept(adopted)
	})

	t.Run("a merged key that the source has lost goes", func(t *testing.T) {
		env := newCopyEnv(t)
		source := env.createSource(env.ns, nil)
		adopted := createMerged(env, source, "lost,v", map[string]string{"own": "x", "v": "0", "lost": "x"})
		assert.Equal(t, map[string][]byte{"own": []byte("x"), "v": source.Data["v"], "password": source.Data["password"]}, adopted.Data)
	})

	run(t, "a ServiceAccount outlives the rule that adopted it", func(_ *testing.T, env *testEnv) {
		source := &corev1.ServiceAccount{ObjectMeta: named(env.ns, "source"), ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}}}
		theirs := &corev1.ServiceAccount{ObjectMeta: named(env.ns, "app")}
		env.create(source, theirs)
		rule := env.createPushRule(`{source: {kind: ServiceAccount, name: source}, targets: [{name: app}], adopt: true}`)
		env.awaitRuleCounts(rule, 1, 1)
		env.delete(rule)
		awaitObject(env, env.ns, "app", func(c *assert.CollectT, account *corev1.ServiceAccount) {
			assert.Equal(c, theirs.UID, account.UID)
			assert.Empty(c, account.ImagePullSecrets)
		})
	})

	run(t, "an object of another type is a conflict", func(t *testing.T, env *testEnv) {
		env.createSecret("db")
		theirs := env.createTLSSecret()
		rule := env.createPushRule(`{source: {name: db}, targets: [{name: tls}], adopt: true}`)
		env.awaitRuleReason(rule, v1alpha1.ReasonConflict)
		assert.Equal(t, v1alpha1.ReasonConflict, env.awaitRuleCounts(rule, 1, 0).Targets[0].Phase)
		env.assertUnchanged(theirs)
	})
}
