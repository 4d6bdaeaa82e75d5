package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopyKinds(t *testing.T) {
	t.Parallel()

	run(t, "a Secret keeps its type", func(_ *testing.T, s *scene) {
		team := s.namespace("team")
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
			source := newSecret(s.home, uniqueName("typed"), data)
			source.Type = secretType
			s.create(source)
			s.rulePush(`{source: {kind: Secret, name: %s}, targets: [{namespace: %s}]}`, source.Name, team)
			sources = append(sources, source)
		}
		for _, source := range sources {
			s.copyAwait(source, team, source.Name)
		}
	})

	run(t, "a service account's token is copied only under another type", func(t *testing.T, s *scene) {
		token := newSecret(s.home, "token", nil)
		token.Type, token.Annotations = corev1.SecretTypeServiceAccountToken, map[string]string{corev1.ServiceAccountNameKey: "app"}
		s.create(&corev1.ServiceAccount{ObjectMeta: named(s.home, "app")}, token)
		token = s.awaitSecret(s.home, "token", func(c *assert.CollectT, token *corev1.Secret) { assert.Contains(c, token.Data, "token") })
		rule := s.rulePush(`{source: {name: token}, targets: [{name: copy}]}`)
		assert.Contains(t, s.ruleAwaitProblem(rule, v1alpha1.ReasonInvalidSpec), "Opaque")

		s.patch(rule, `spec: {targets: [{name: copy, type: Opaque}]}`)
		assert.Equal(t, token.Data, s.awaitSecret(s.home, "copy").Data)
	})

	run(t, "a ConfigMap keeps its binaryData, also when a key changes sides", func(_ *testing.T, s *scene) {
		source := &corev1.ConfigMap{ObjectMeta: named(s.home, "files"), Data: map[string]string{"a": "text"}, BinaryData: map[string][]byte{"b": {0xff, 0}}}
		s.create(source)
		s.rulePush(`{source: {kind: ConfigMap, name: files}, targets: [{name: whole}, {name: part, keys: [{from: b, to: c}]}]}`)
		matches := func(c *assert.CollectT, made *corev1.ConfigMap) {
			assert.Equal(c, source.Data, made.Data)
			assert.Equal(c, source.BinaryData, made.BinaryData)
		}
		copyAwaitObject(s, s.home, "whole", matches)
		copyAwaitObject(s, s.home, "part", func(c *assert.CollectT, made *corev1.ConfigMap) {
			assert.Empty(c, made.Data)
			assert.Equal(c, map[string][]byte{"c": {0xff, 0}}, made.BinaryData)
		})

		s.patch(source, `{data: {a: null, b: text}, binaryData: {a: /wA=, b: null}}`)
		copyAwaitObject(s, s.home, "whole", matches)
	})

	run(t, "a copy is made again for a new type", func(t *testing.T, s *scene) {
		source := s.copySource("tls")
		s.rulePush(`{source: {name: tls}, targets: [{name: copy}]}`)
		before := s.copyAwait(source, s.home, "copy")

		s.delete(source)
		assert.NotEqual(t, before.UID, s.copyAwait(s.copyTLSSource(), s.home, "copy").UID)
	})

	run(t, "an immutable copy is made again for new data, and not for a label", func(t *testing.T, s *scene) {
		source := s.copySource("db")
		s.patch(source, `immutable: true`)
		rule := s.rulePush(`{source: {name: db}, targets: [{name: copy}]}`)
		before := s.copyAwait(source, s.home, "copy")
		assert.Equal(t, new(true), before.Immutable)

		s.patch(source, `metadata: {labels: {a: b}}`)
		s.ruleAwaitVersion(rule, source)
		s.copyAssertKept(before)

		s.delete(source)
		after := s.copyAwait(s.copySource("db"), s.home, "copy")
		assert.NotEqual(t, before.UID, after.UID)
		assert.Nil(t, after.Immutable)
	})

	run(t, "a copy that the server would refuse under its new type is kept as it is", func(t *testing.T, s *scene) {
		source := s.copySource("db")
		rule := s.rulePush(`{source: {name: db}, targets: [{name: copy}]}`)
		made := s.copyAwait(source, s.home, "copy")

		s.patch(rule, `spec: {targets: [{name: copy, type: kubernetes.io/tls}]}`)
		assert.Contains(t, s.ruleAwaitCounts(rule, 1, 0).Targets[0].Message, "tls.crt")
		s.copyAssertKept(made)
	})

	run(t, "a ServiceAccount keeps its pull secrets, and not its tokens", func(_ *testing.T, s *scene) {
		source := &corev1.ServiceAccount{
			ObjectMeta: named(s.home, "app"), Secrets: []corev1.ObjectReference{{Name: "token"}},
			ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}},
		}
		s.create(source)
		team := s.namespace("team")
		rule := s.rulePush(`{source: {kind: ServiceAccount, name: app}, targets: [{namespace: %s}]}`, team)
		matches := func(c *assert.CollectT, made *corev1.ServiceAccount) {
			assert.Equal(c, source.ImagePullSecrets, made.ImagePullSecrets)
			assert.Empty(c, made.Secrets)
		}
		copyAwaitObject(s, team, "app", matches)

		s.patch(source, `imagePullSecrets: [{name: mirror}]`)
		made := copyAwaitObject(s, team, "app", matches)
		s.delete(rule)
		s.awaitGone(made)
	})
}
