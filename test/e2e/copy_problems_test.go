package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopyProblems(t *testing.T) {
	t.Parallel()

	run(t, "an unmanaged object of the same name is never changed, and the copy is made once it is deleted", func(t *testing.T, env *testEnv) {
		source, stays, goes := env.createSecret("db"), env.createSecret("stays"), env.createSecret("goes")
		rule := env.createPushRule(`{source: {name: db}, targets: [{name: free}, {name: goes}, {name: stays}]}`)
		status := env.awaitRuleCounts(rule, 3, 1)
		assert.Equal(t, "free", status.Targets[2].Name, "problems come first")
		env.awaitRuleProblem(rule, v1alpha1.ReasonConflict, "adopt")
		env.assertUnchanged(goes)

		env.delete(goes)
		replica := env.awaitCopy(source, env.ns, "goes")
		env.delete(rule)
		env.awaitGone(replica)
		env.awaitReplicationSync()
		env.assertUnchanged(stays)
	})

	run(t, "of two rules with the same target the current owner wins, and the other takes over after it", func(_ *testing.T, env *testEnv) {
		older := env.createPushRule(`{source: {name: late}, targets: [{name: copy}], adopt: true}`)
		early := env.createSecret("early")
		holder := env.createPushRule(`{source: {name: early}, targets: [{name: copy}]}`)
		replica := env.awaitCopy(early, env.ns, "copy")

		late := env.createSecret("late")
		env.awaitRuleProblem(older, v1alpha1.ReasonConflict, holder.GetName())
		env.assertUnchanged(replica)
		env.delete(holder)
		env.awaitCopy(late, env.ns, "copy")
	})

	run(t, "a terminating namespace is listed, and counts only where it is named", func(t *testing.T, env *testEnv) {
		source, healthy, terminating := env.createSecret("db"), env.createTeamNamespace(), env.createTeamNamespace()
		env.patch(terminating, `metadata: {finalizers: [example.com/hold]}`)
		env.delete(terminating)
		env.awaitReplicationSync()
		bySelector := env.createPushRule(`{source: {name: db}, targets: [%s]}`, env.teamsTarget())
		byName := env.createPushRule(`{source: {name: db}, targets: [{namespace: %s, name: other}]}`, terminating.Name)

		env.awaitCopy(source, healthy.Name, "db")
		env.awaitRuleStatus(bySelector, func(c *assert.CollectT, status v1alpha1.ReplicationStatus) { assert.Len(c, status.Targets, 2) })
		status := env.awaitRuleCounts(bySelector, 1, 1)
		assert.Equal(t, terminating.Name, status.Targets[0].Namespace)
		assert.Equal(t, v1alpha1.ReasonNamespaceMissing, status.Targets[0].Phase)
		env.awaitRuleReason(bySelector, v1alpha1.ReasonReplicated)
		env.awaitRuleProblem(byName, v1alpha1.ReasonNamespaceMissing, "being deleted")
	})

	run(t, "an invalid rule keeps its copies, and names its fault", func(_ *testing.T, env *testEnv) {
		source := env.createSecret("db")
		rule := env.createPushRule(`{source: {name: db}, targets: [{name: copy}]}`)
		replica := env.awaitCopy(source, env.ns, "copy")

		for target, fault := range map[string]string{
			`{namespaces: {names: ["team-("]}}`:                 "namespaces",
			`{namespaces: {matchLabels: {"not a key": a}}}`:     "namespaces",
			`{name: a, labels: {kubeferry.dev/output: copy}}`:   v1alpha1.LabelOutput,
			`{name: a, keys: [{from: token}, {from: token}]}`:   "twice",
			`{name: db, labels: {same-namespace-and-name: ""}}`: "source itself",
		} {
			env.patch(rule, `spec: {targets: [%s]}`, target)
			env.awaitRuleProblem(rule, v1alpha1.ReasonInvalidSpec, fault)
		}
		env.awaitRuleProblem(env.createPullRule(`source: {name: db}`), v1alpha1.ReasonInvalidSpec)
		env.awaitReplicationSync()
		env.assertUnchanged(source, replica)
	})

	run(t, "a source may be made after its rule", func(t *testing.T, env *testEnv) {
		rule := env.createPushRule(`{source: {name: db}, targets: [{name: copy}]}`)
		env.awaitRuleProblem(rule, v1alpha1.ReasonSourceGone, env.ns+"/db")
		assert.Equal(t, &v1alpha1.SourceStatus{}, env.awaitRuleCounts(rule, 1, 0).Source)

		env.awaitCopy(env.createSecret("db"), env.ns, "copy")
		env.awaitRuleReason(rule, v1alpha1.ReasonReplicated)
	})

	run(t, "a key that leaves the source keeps the last good copy", func(_ *testing.T, env *testEnv) {
		source := env.createSecret("db")
		rule := env.createPushRule(`{source: {name: db}, targets: [{name: copy, keys: [{from: token}]}]}`)
		replica := env.awaitCopy(source, env.ns, "copy")

		env.setData(source, map[string]string{"other": secretValue()})
		env.awaitRuleProblem(rule, v1alpha1.ReasonKeyMissing, `"token"`)
		env.assertUnchanged(replica)
	})

	run(t, "a chain carries changes to its end, and a cycle stops at the source", func(_ *testing.T, env *testEnv) {
		source := env.createSecret("a")
		env.createPushRule(`{source: {name: b}, targets: [{name: c}]}`)
		env.createPushRule(`{source: {name: a}, targets: [{name: b}]}`)
		env.awaitCopy(source, env.ns, "c")

		closing := env.createPushRule(`{source: {name: c}, targets: [{name: a}], adopt: true}`)
		env.awaitRuleProblem(closing, v1alpha1.ReasonConflict, "cycle")
		env.assertUnchanged(source)
		env.rotateSecret(source)
		env.awaitCopy(source, env.ns, "c")
		env.assertUnchanged(source)
	})

	run(t, "a cycle does not keep a deleted source alive", func(_ *testing.T, env *testEnv) {
		source := env.createSecret("a")
		env.createPushRule(`{source: {name: a}, targets: [{name: b}], deletion: {gracePeriod: 1s}}`)
		replica := env.awaitCopy(source, env.ns, "b")
		env.awaitRuleReason(env.createPushRule(`{source: {name: b}, targets: [{name: a}]}`), v1alpha1.ReasonConflict)

		env.delete(source)
		env.awaitGone(source, replica)
	})
}
