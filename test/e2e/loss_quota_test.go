package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

func TestImmutableCopyUnderAQuota(t *testing.T) {
	t.Parallel()
	// The shared hub fails if any request is forbidden.
	env := newPrivateEnv(t, testbed.Options{Controllers: true})
	team := env.createNamespace("team")
	first, second := env.createSecret("first"), env.createSecret("second")
	env.patch(first, `immutable: true`)
	env.create(newSecret(team, "other", nil))
	rule := env.createPushRule(`{source: {name: first}, targets: [{namespace: %s, name: db}]}`, team)
	old := env.awaitCopy(first, team, "db")

	quota := &corev1.ResourceQuota{ObjectMeta: named(team, "secrets")}
	env.create(quota)
	setQuota := func(limit string) {
		env.patch(quota, `spec: {hard: {secrets: %q, count/secrets: %[1]q}}`, limit)
		awaitObject(env, team, quota.Name, func(c *assert.CollectT, quota *corev1.ResourceQuota) {
			hard, used := quota.Status.Hard[corev1.ResourceSecrets], quota.Status.Used[corev1.ResourceSecrets]
			assert.Equal(c, []string{limit, "2"}, []string{hard.String(), used.String()})
		})
	}

	setQuota("1")
	// Admission reads quotas from a cache.
	env.eventually(func(c *assert.CollectT) {
		assert.ErrorContains(c, env.hub.Client.Create(t.Context(), newSecret(team, "probe", nil), client.DryRunAll), "exceeded quota")
	})
	env.patch(rule, `spec: {source: {name: second}}`)
	env.awaitRuleProblem(rule, v1alpha1.ReasonFailed, "exceeded quota")
	env.assertSecretKept(old)

	setQuota("2")
	assert.NotEqual(t, old.UID, env.awaitCopy(second, team, "db").UID)
}
