package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopyKinds(t *testing.T) {
	t.Parallel()

	run(t, "a Secret keeps its type", func(_ *testing.T, env *testEnv) {
		team := env.createNamespace("team")
		var sources []*corev1.Secret
		for secretType, data := range map[corev1.SecretType]map[string]string{
			corev1.SecretTypeOpaque:           {"binary": "\x00\x01", "empty": ""},
			corev1.SecretTypeTLS:              {"tls.crt": "a", "tls.key": secretValue()},
			corev1.SecretTypeBasicAuth:        {"password": secretValue()},
			corev1.SecretTypeSSHAuth:          {"ssh-privatekey": secretValue()},
			corev1.SecretTypeDockerConfigJson: {".dockerconfigjson": `{"auths":{}}`},
			corev1.SecretTypeDockercfg:        {".dockercfg": `{}`},
			corev1.SecretTypeBootstrapToken:   {"token-secret": secretValue()},
			"example.com/empty":               nil,
		} {
			source := newSecret(env.ns, uniqueName("typed"), data)
			source.Type = secretType
			env.create(source)
			env.createPushRule(`{source: {kind: Secret, name: %s}, targets: [{namespace: %s}]}`, source.Name, team)
			sources = append(sources, source)
		}
		for _, source := range sources {
			env.awaitCopy(source, team, source.Name)
		}
	})

	run(t, "a service account's token is copied only under another type", func(t *testing.T, env *testEnv) {
		token := newSecret(env.ns, "token", nil)
		token.Type, token.Annotations = corev1.SecretTypeServiceAccountToken, map[string]string{corev1.ServiceAccountNameKey: "app"}
		env.create(&corev1.ServiceAccount{ObjectMeta: named(env.ns, "app")}, token)
		token = env.awaitSecret(env.ns, "token", func(c *assert.CollectT, token *corev1.Secret) { assert.Contains(c, token.Data, "token") })
		rule := env.createPushRule(`{source: {name: token}, targets: [{name: copy}]}`)
		env.awaitRuleProblem(rule, v1alpha1.ReasonInvalidSpec, "Opaque")

		env.patch(rule, `spec: {targets: [{name: copy, type: Opaque}]}`)
		assert.Equal(t, token.Data, env.awaitSecret(env.ns, "copy").Data)
	})

	run(t, "a ConfigMap keeps its binaryData, also when a key moves between data and binaryData", func(_ *testing.T, env *testEnv) {
		source := &corev1.ConfigMap{ObjectMeta: named(env.ns, "files"), Data: map[string]string{"a": "text"}, BinaryData: map[string][]byte{"b": {0xff, 0}}}
		env.create(source)
		env.createPushRule(`{source: {kind: ConfigMap, name: files}, targets: [{name: whole}, {name: part, keys: [{from: b, to: c}]}]}`)
		matches := func(c *assert.CollectT, replica *corev1.ConfigMap) {
			assert.Equal(c, source.Data, replica.Data)
			assert.Equal(c, source.BinaryData, replica.BinaryData)
		}
		awaitObject(env, env.ns, "whole", matches)
		awaitObject(env, env.ns, "part", func(c *assert.CollectT, replica *corev1.ConfigMap) {
			assert.Empty(c, replica.Data)
			assert.Equal(c, map[string][]byte{"c": {0xff, 0}}, replica.BinaryData)
		})

		env.patch(source, `{data: {a: null, b: text}, binaryData: {a: /wA=, b: null}}`)
		awaitObject(env, env.ns, "whole", matches)
	})

	run(t, "a copy is made again for a new type", func(t *testing.T, env *testEnv) {
		source := env.createSecret("tls")
		env.createPushRule(`{source: {name: tls}, targets: [{name: copy}]}`)
		before := env.awaitCopy(source, env.ns, "copy")

		env.delete(source)
		assert.NotEqual(t, before.UID, env.awaitCopy(env.createTLSSecret(), env.ns, "copy").UID)
	})

	run(t, "an immutable copy is made again for new data, and not for a label", func(t *testing.T, env *testEnv) {
		source := env.createSecret("db")
		env.patch(source, `immutable: true`)
		rule := env.createPushRule(`{source: {name: db}, targets: [{name: copy}]}`)
		before := env.awaitCopy(source, env.ns, "copy")
		assert.Equal(t, new(true), before.Immutable)

		env.patch(source, `metadata: {labels: {a: b}}`)
		env.awaitRuleVersion(rule, source)
		env.assertSecretKept(before)

		env.delete(source)
		after := env.awaitCopy(env.createSecret("db"), env.ns, "copy")
		assert.NotEqual(t, before.UID, after.UID)
		assert.Nil(t, after.Immutable)
	})

	run(t, "a copy that the server would refuse under its new type is kept as it is", func(t *testing.T, env *testEnv) {
		source := env.createSecret("db")
		rule := env.createPushRule(`{source: {name: db}, targets: [{name: copy}]}`)
		replica := env.awaitCopy(source, env.ns, "copy")

		env.patch(rule, `spec: {targets: [{name: copy, type: kubernetes.io/tls}]}`)
		env.awaitRuleReason(rule, v1alpha1.ReasonFailed, "tls.crt")
		assert.Contains(t, env.awaitRuleCounts(rule, 1, 0).Targets[0].Message, "tls.crt")
		env.assertSecretKept(replica)
	})

	run(t, "a ServiceAccount keeps its pull secrets, and not its tokens", func(_ *testing.T, env *testEnv) {
		source := &corev1.ServiceAccount{
			ObjectMeta: named(env.ns, "app"), Secrets: []corev1.ObjectReference{{Name: "token"}},
			ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}},
		}
		env.create(source)
		team := env.createNamespace("team")
		rule := env.createPushRule(`{source: {kind: ServiceAccount, name: app}, targets: [{namespace: %s}]}`, team)
		matches := func(c *assert.CollectT, replica *corev1.ServiceAccount) {
			assert.Equal(c, source.ImagePullSecrets, replica.ImagePullSecrets)
			assert.Empty(c, replica.Secrets)
		}
		awaitObject(env, team, "app", matches)

		env.patch(source, `imagePullSecrets: [{name: mirror}]`)
		replica := awaitObject(env, team, "app", matches)
		env.delete(rule)
		env.awaitGone(replica)
	})
}
