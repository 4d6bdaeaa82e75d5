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

	run(t, "a push reports its source and each copy", func(t *testing.T, s *scene) {
		source, team := s.copySource("registry"), s.namespace("team")
		rule := s.rulePush(`{source: {name: registry}, targets: [{namespace: %s, name: pull-secret}]}`, team)

		status := s.ruleAwaitCounts(rule, 1, 1)
		assert.Equal(t, &v1alpha1.SourceStatus{Found: true, Version: source.ResourceVersion}, status.Source)
		require.NotNil(t, status.Targets[0].ReplicatedAt)
		assert.Equal(t, []v1alpha1.TargetStatus{{
			Cluster: v1alpha1.InCluster, Namespace: team, Name: "pull-secret", Kind: "Secret", Phase: v1alpha1.ReasonReplicated,
			ReplicatedAt: status.Targets[0].ReplicatedAt, ReplicatedFromVersion: source.ResourceVersion,
		}}, status.Targets)
		s.ruleAwaitReason(rule, v1alpha1.ReasonReplicated)
		s.awaitEvent(rule, v1alpha1.ReasonReplicated)
		s.copyAwait(source, team, "pull-secret")
		s.assertUntouched(source)
	})

	run(t, "keys, type, labels and annotations shape a copy, and are taken back", func(t *testing.T, s *scene) {
		source := s.copyTLSSource()
		const targets = `[{name: %s, keys: [{from: tls.crt, to: ca.pem}], type: example.com/ca, labels: {a: b}, annotations: {c: d}}]`
		for name, rule := range map[string]copyRule{
			"pushed": s.rulePush(`{source: {name: tls}, targets: `+targets+`}`, "pushed"),
			"pulled": s.rulePull(`{source: {name: tls}, targets: `+targets+`}`, "pulled"),
		} {
			made := s.awaitSecret(s.home, name)
			assert.Equal(t, map[string][]byte{"ca.pem": source.Data["tls.crt"]}, made.Data)
			assert.EqualValues(t, "example.com/ca", made.Type)
			assert.Equal(t, map[string]string{"a": "b"}, copyUnmarked(made.Labels))
			assert.Equal(t, map[string]string{"c": "d"}, copyUnmarked(made.Annotations))

			s.patch(rule, `spec: {targets: [{name: %s}]}`, name)
			made = s.copyAwait(source, s.home, name)
			assert.Empty(t, copyUnmarked(made.Labels))
			assert.Empty(t, copyUnmarked(made.Annotations))
		}
	})

	run(t, "copyLabels and copyAnnotations pick metadata, but never a GitOps tool's", func(t *testing.T, s *scene) {
		source := s.copySource("db")
		s.patch(source, `metadata: {labels: {a: "1", b: "2", app.kubernetes.io/instance: x}, annotations: {c: "3", argocd.argoproj.io/tracking-id: x}}`)
		s.rulePush(`{source: {name: db}, targets: [{name: default}]}`)
		s.rulePush(`{source: {name: db}, targets: [{name: picked}], copyLabels: [a], copyAnnotations: [".*"]}`)
		s.rulePush(`{source: {name: db}, targets: [{name: none}], copyLabels: []}`)
		s.rulePull(`{source: {name: db}, targets: [{name: pulled}]}`)

		for name, want := range map[string]struct{ labels, annotations map[string]string }{
			"default": {labels: map[string]string{"a": "1", "b": "2"}},
			"picked":  {map[string]string{"a": "1"}, map[string]string{"c": "3"}},
			"none":    {},
			"pulled":  {},
		} {
			made := s.awaitSecret(s.home, name)
			assert.Equal(t, want.labels, copyUnmarked(made.Labels), name)
			assert.Equal(t, want.annotations, copyUnmarked(made.Annotations), name)
		}
	})

	run(t, "names and exclude pick namespaces, and the first target for a place counts", func(t *testing.T, s *scene) {
		source := s.copySource("db")
		first, second, excluded := s.namespace(s.home), s.namespace(s.home), s.namespace(s.home)
		rule := s.rulePush(`{source: {name: db}, targets: [
			{namespace: %s, labels: {first: "true"}},
			{namespaces: {names: ["%s.*"], exclude: [%s]}, clusters: {names: [in-cluster]}}]}`, first, s.home, excluded)

		s.ruleAwaitCounts(rule, 2, 2)
		assert.Contains(t, s.awaitSecret(first, "db").Labels, "first")
		assert.NotContains(t, s.awaitSecret(second, "db").Labels, "first")
		s.copyAssertAbsent(excluded, "db")
		s.assertUntouched(source)
	})

	run(t, "createNamespace makes a namespace that is otherwise reported as missing", func(t *testing.T, s *scene) {
		source, team := s.copySource("db"), uniqueName("team")
		rule := s.rulePush(`{source: {name: db}, targets: [{namespace: %s}]}`, team)
		assert.Contains(t, s.ruleAwaitProblem(rule, v1alpha1.ReasonNamespaceMissing), team)

		s.patch(rule, `spec: {targets: [{namespace: %s, createNamespace: true}]}`, team)
		s.copyAwait(source, team, "db")
		s.ruleAwaitReason(rule, v1alpha1.ReasonReplicated)
	})

	run(t, "adopt takes a namesake in place, but never a source", func(t *testing.T, s *scene) {
		source, theirs, otherSource := s.copySource("db"), s.copySource("theirs"), s.copySource("other")
		s.ruleAwaitCounts(s.rulePush(`{source: {name: other}, targets: [{name: other-copy}]}`), 1, 1)
		rule := s.rulePush(`{source: {name: db}, targets: [{name: theirs}, {name: other}], adopt: true}`)

		assert.Equal(t, theirs.UID, s.copyAwait(source, s.home, "theirs").UID)
		s.awaitEvent(rule, v1alpha1.ReasonAdopted)
		s.ruleAwaitProblem(rule, v1alpha1.ReasonConflict)
		s.assertUntouched(otherSource)
	})

	run(t, "suspend holds the copies until it is unset", func(_ *testing.T, s *scene) {
		source := s.copySource("db")
		rule := s.rulePush(`{source: {name: db}, targets: [{name: old}]}`)
		old := s.copyAwait(source, s.home, "old")

		s.patch(rule, `spec: {suspend: true, targets: [{name: new}]}`)
		s.ruleAwaitReason(rule, v1alpha1.ReasonSuspended)
		s.copyRotate(source)
		s.copyCatchUp()
		s.assertUntouched(old)
		s.copyAssertAbsent(s.home, "new")

		s.patch(rule, `spec: {suspend: false}`)
		s.copyAwait(source, s.home, "new")
		s.awaitGone(old)
	})
}

// copyUnmarked returns labels or annotations without kubeferry's markers, and nil if nothing else is there.
func copyUnmarked(set map[string]string) map[string]string {
	rest := maps.Clone(set)
	maps.DeleteFunc(rest, func(key, _ string) bool { return strings.HasPrefix(key, v1alpha1.Prefix) })
	if len(rest) == 0 {
		return nil
	}
	return rest
}
