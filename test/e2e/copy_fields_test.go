package e2e

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopyFields(t *testing.T) {
	t.Parallel()

	run(t, "a push reports its source and each copy", func(t *testing.T, env *testEnv) {
		source, team := env.createSecret("registry"), env.createNamespace("team")
		rule := env.createPushRule(`{source: {name: registry}, targets: [{namespace: %s, name: pull-secret}]}`, team)

		status := env.awaitRuleCounts(rule, 1, 1)
		assert.Equal(t, &v1alpha1.SourceStatus{Found: true, Version: source.ResourceVersion}, status.Source)
		require.NotNil(t, status.Targets[0].ReplicatedAt)
		assert.Equal(t, []v1alpha1.TargetStatus{{
			Cluster: v1alpha1.InCluster, Namespace: team, Name: "pull-secret", Kind: "Secret", Phase: v1alpha1.ReasonReplicated,
			ReplicatedAt: status.Targets[0].ReplicatedAt, ReplicatedFromVersion: source.ResourceVersion,
		}}, status.Targets)
		env.awaitRuleReason(rule, v1alpha1.ReasonReplicated)
		env.awaitEvent(rule, v1alpha1.ReasonReplicated)
		env.awaitCopy(source, team, "pull-secret")
		env.assertUnchanged(source)
	})

	run(t, "keys, type, labels and annotations are applied to a copy, and undone when they leave the spec", func(t *testing.T, env *testEnv) {
		source := env.createTLSSecret()
		const targets = `[{name: %s, keys: [{from: tls.crt, to: ca.pem}], type: example.com/ca, labels: {a: b}, annotations: {c: d}}]`
		for name, rule := range map[string]replicationRule{
			"pushed": env.createPushRule(`{source: {name: tls}, targets: `+targets+`}`, "pushed"),
			"pulled": env.createPullRule(`{source: {name: tls}, targets: `+targets+`}`, "pulled"),
		} {
			replica := env.awaitSecret(env.ns, name)
			assert.Equal(t, map[string][]byte{"ca.pem": source.Data["tls.crt"]}, replica.Data)
			assert.EqualValues(t, "example.com/ca", replica.Type)
			assert.Equal(t, map[string]string{"a": "b"}, withoutMarkers(replica.Labels))
			assert.Equal(t, map[string]string{"c": "d"}, withoutMarkers(replica.Annotations))

			env.patch(rule, `spec: {targets: [{name: %s}]}`, name)
			replica = env.awaitCopy(source, env.ns, name)
			assert.Empty(t, withoutMarkers(replica.Labels))
			assert.Empty(t, withoutMarkers(replica.Annotations))
		}
	})

	run(t, "copyLabels and copyAnnotations pick metadata, but never a GitOps tool's", func(t *testing.T, env *testEnv) {
		source := env.createSecret("db")
		env.patch(source, `metadata: {labels: {a: "1", b: "2", app.kubernetes.io/instance: x}, annotations: {c: "3", argocd.argoproj.io/tracking-id: x}}`)
		env.createPushRule(`{source: {name: db}, targets: [{name: default}]}`)
		env.createPushRule(`{source: {name: db}, targets: [{name: picked}], copyLabels: [a], copyAnnotations: [".*"]}`)
		env.createPushRule(`{source: {name: db}, targets: [{name: none}], copyLabels: []}`)
		env.createPullRule(`{source: {name: db}, targets: [{name: pulled}]}`)

		for name, want := range map[string]struct{ labels, annotations map[string]string }{
			"default": {labels: map[string]string{"a": "1", "b": "2"}},
			"picked":  {map[string]string{"a": "1"}, map[string]string{"c": "3"}},
			"none":    {},
			"pulled":  {},
		} {
			replica := env.awaitSecret(env.ns, name)
			assert.Equal(t, want.labels, withoutMarkers(replica.Labels), name)
			assert.Equal(t, want.annotations, withoutMarkers(replica.Annotations), name)
		}
	})

	run(t, "names and exclude pick namespaces, and the first target for a place counts", func(t *testing.T, env *testEnv) {
		source := env.createSecret("db")
		first, second, excluded := env.createNamespace(env.ns), env.createNamespace(env.ns), env.createNamespace(env.ns)
		rule := env.createPushRule(`{source: {name: db}, targets: [
			{namespace: %s, labels: {first: "true"}},
			{namespaces: {names: ["%s.*"], exclude: [%s]}, clusters: {names: [in-cluster]}}]}`, first, env.ns, excluded)

		env.awaitRuleCounts(rule, 2, 2)
		assert.Contains(t, env.awaitSecret(first, "db").Labels, "first")
		assert.NotContains(t, env.awaitSecret(second, "db").Labels, "first")
		env.assertSecretAbsent(excluded, "db")
		env.assertUnchanged(source)
	})

	run(t, "createNamespace makes a namespace that is otherwise reported as missing", func(_ *testing.T, env *testEnv) {
		source, team := env.createSecret("db"), uniqueName("team")
		rule := env.createPushRule(`{source: {name: db}, targets: [{namespace: %s}]}`, team)
		env.awaitRuleProblem(rule, v1alpha1.ReasonNamespaceMissing, team)

		env.patch(rule, `spec: {targets: [{namespace: %s, createNamespace: true}]}`, team)
		env.awaitCopy(source, team, "db")
		env.awaitRuleReason(rule, v1alpha1.ReasonReplicated)
	})

	run(t, "adopt takes over an existing object in place, but never a source", func(t *testing.T, env *testEnv) {
		source, theirs, otherSource := env.createSecret("db"), env.createSecret("theirs"), env.createSecret("other")
		env.awaitRuleCounts(env.createPushRule(`{source: {name: other}, targets: [{name: other-copy}]}`), 1, 1)
		rule := env.createPushRule(`{source: {name: db}, targets: [{name: theirs}, {name: other}], adopt: true}`)

		assert.Equal(t, theirs.UID, env.awaitCopy(source, env.ns, "theirs").UID)
		env.awaitEvent(rule, v1alpha1.ReasonAdopted)
		env.awaitRuleProblem(rule, v1alpha1.ReasonConflict)
		env.assertUnchanged(otherSource)
	})

	run(t, "suspend leaves the copies unchanged until it is unset", func(_ *testing.T, env *testEnv) {
		source := env.createSecret("db")
		rule := env.createPushRule(`{source: {name: db}, targets: [{name: old}]}`)
		old := env.awaitCopy(source, env.ns, "old")

		env.patch(rule, `spec: {suspend: true, targets: [{name: new}]}`)
		env.awaitRuleReason(rule, v1alpha1.ReasonSuspended)
		env.rotateSecret(source)
		env.awaitReplicationSync()
		env.assertUnchanged(old)
		env.assertSecretAbsent(env.ns, "new")

		env.patch(rule, `spec: {suspend: false}`)
		env.awaitCopy(source, env.ns, "new")
		env.awaitGone(old)
	})
}

// withoutMarkers returns labels or annotations without kubeferry's markers, and nil if nothing else is there.
func withoutMarkers(set map[string]string) map[string]string {
	rest := maps.Clone(set)
	maps.DeleteFunc(rest, func(key, _ string) bool { return strings.HasPrefix(key, v1alpha1.Prefix) })
	if len(rest) == 0 {
		return nil
	}
	return rest
}
