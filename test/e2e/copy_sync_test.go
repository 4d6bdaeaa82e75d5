package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

func TestCopySync(t *testing.T) {
	t.Parallel()

	run(t, "an edited or deleted copy is repaired, and what others add stays", func(_ *testing.T, env *testEnv) {
		source := env.createSecret("db")
		env.createPushRule(`{source: {name: db}, targets: [{name: copy, labels: {ours: a}}]}`)
		replica := env.awaitCopy(source, env.ns, "copy")

		env.patch(replica, `{metadata: {labels: {ours: null, theirs: b}}, stringData: {token: edited, extra: theirs}}`)
		env.awaitSecret(env.ns, "copy", func(c *assert.CollectT, replica *corev1.Secret) {
			assert.Equal(c, map[string][]byte{"token": source.Data["token"], "extra": []byte("theirs")}, replica.Data)
			assert.Equal(c, map[string]string{"ours": "a", "theirs": "b"}, withoutMarkers(replica.Labels))
		})
		env.delete(replica)
		env.awaitCopy(source, env.ns, "copy")

		env.setData(source, map[string]string{"renamed": secretValue()})
		env.awaitCopy(source, env.ns, "copy")
	})

	run(t, "copies follow new and relabelled namespaces", func(_ *testing.T, env *testEnv) {
		source, relabelled := env.createSecret("db"), newNamespace(env.createNamespace("team"), nil)
		rule := env.createPushRule(`{source: {name: db}, targets: [%s]}`, env.teamsTarget())
		env.awaitRuleReason(rule, v1alpha1.ReasonReplicated)

		stays := env.awaitCopy(source, env.createTeamNamespace().Name, "db")
		env.patch(relabelled, `metadata: {labels: {team-of: %s}}`, env.ns)
		goes := env.awaitCopy(source, relabelled.Name, "db")
		env.awaitRuleCounts(rule, 2, 2)

		env.patch(relabelled, `metadata: {labels: null}`)
		env.awaitGone(goes)
		env.awaitRuleCounts(rule, 1, 1)
		env.assertUnchanged(source, stays)
	})

	run(t, "a narrowed or deleted rule prunes without a grace period", func(_ *testing.T, env *testEnv) {
		source := env.createSecret("db")
		rule := env.createPushRule(`{source: {name: db}, targets: [{name: a}, {name: b}], deletion: {gracePeriod: 1h}}`)
		a, b := env.awaitCopy(source, env.ns, "a"), env.awaitCopy(source, env.ns, "b")

		env.patch(rule, `spec: {targets: [{name: a}]}`)
		env.awaitGone(b)
		env.awaitEvent(rule, v1alpha1.ReasonDeleted)
		env.assertUnchanged(a)
		env.delete(rule)
		env.awaitGone(a)
		env.assertUnchanged(source)
	})

	run(t, "Retain keeps a copy when its target, its source or its rule goes", func(_ *testing.T, env *testEnv) {
		source := env.createSecret("db")
		rule := env.createPushRule(`{source: {name: db}, targets: [{name: a}, {name: b}], deletion: {policy: Retain, gracePeriod: 0s}}`)
		a, b := env.awaitCopy(source, env.ns, "a"), env.awaitCopy(source, env.ns, "b")

		env.patch(rule, `spec: {targets: [{name: a}]}`)
		env.awaitRuleCounts(rule, 1, 1)
		env.delete(source)
		env.awaitRuleReason(rule, v1alpha1.ReasonSourceGone)
		env.delete(rule)
		env.awaitReplicationSync()
		env.assertSecretKept(a)
		env.assertSecretKept(b)
	})

	run(t, "a copy is deleted one grace period after its source", func(t *testing.T, env *testEnv) {
		source := env.createSecret("db")
		rule := env.createPullRule(`{source: {name: db}, targets: [{name: copy}], deletion: {gracePeriod: %s}}`, shortGracePeriod)
		replica := env.awaitCopy(source, env.ns, "copy")

		unwanted := time.Now()
		env.delete(source)
		env.awaitGone(replica)
		assertGracePeriodElapsed(t, unwanted)
		env.awaitRuleProblem(rule, v1alpha1.ReasonSourceGone)
	})

	run(t, "a source that comes back in time keeps its copy", func(t *testing.T, env *testEnv) {
		source := env.createSecret("db")
		env.createPushRule(`{source: {name: db}, targets: [{name: copy}], deletion: {gracePeriod: 1h}}`)
		before := env.awaitCopy(source, env.ns, "copy")

		env.delete(source)
		env.awaitSecret(env.ns, "copy", func(c *assert.CollectT, replica *corev1.Secret) {
			assert.Contains(c, replica.Annotations, v1alpha1.AnnotationDeleteAfter)
		})
		after := env.awaitCopy(env.createSecret("db"), env.ns, "copy")
		assert.Equal(t, before.UID, after.UID)
		assert.NotContains(t, after.Annotations, v1alpha1.AnnotationDeleteAfter)
	})

	run(t, "each copy costs one write and no read", func(t *testing.T, env *testEnv) {
		teams := map[string]bool{env.createTeamNamespace().Name: true, env.createTeamNamespace().Name: true, env.createTeamNamespace().Name: true}
		assertCost := func(verbs map[string]int) {
			env.awaitReplicationSync()
			requests, err := env.hub.Requests()
			require.NoError(t, err)
			counted := map[string]int{}
			for _, r := range requests.Where(func(r testbed.Request) bool { return teams[r.Namespace] }) {
				counted[r.Verb+" "+r.Resource]++
			}
			assert.Equal(t, verbs, counted)
		}
		source := env.createTLSSecret()
		rule := env.createPushRule(`{source: {name: tls}, targets: [%s]}`, env.teamsTarget())
		env.awaitRuleCounts(rule, 3, 3)
		assertCost(map[string]int{"create secrets": 3})

		env.patch(source, `stringData: {tls.crt: renewed}`)
		env.awaitRuleVersion(rule, source)
		env.patch(source, `metadata: {annotations: {not: copied}}`)
		env.awaitRuleVersion(rule, source)
		assertCost(map[string]int{"create secrets": 3, "update secrets": 3})
	})
}
