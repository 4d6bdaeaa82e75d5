package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopyProblems(t *testing.T) {
	t.Parallel()

	run(t, "a foreign namesake is never written or deleted, and gives way when it goes", func(t *testing.T, s *scene) {
		source, stays, goes := s.copySource("db"), s.copySource("stays"), s.copySource("goes")
		rule := s.rulePush(`{source: {name: db}, targets: [{name: free}, {name: goes}, {name: stays}]}`)
		status := s.ruleAwaitCounts(rule, 3, 1)
		assert.Equal(t, "free", status.Targets[2].Name, "problems come first")
		assert.Contains(t, s.ruleAwaitProblem(rule, v1alpha1.ReasonConflict), "adopt")
		s.assertUntouched(goes)

		s.delete(goes)
		made := s.copyAwait(source, s.home, "goes")
		s.delete(rule)
		s.awaitGone(made)
		s.copyCatchUp()
		s.assertUntouched(stays)
	})

	run(t, "of two rules for one place the incumbent wins, and the other follows it", func(t *testing.T, s *scene) {
		older := s.rulePush(`{source: {name: late}, targets: [{name: copy}], adopt: true}`)
		early := s.copySource("early")
		incumbent := s.rulePush(`{source: {name: early}, targets: [{name: copy}]}`)
		made := s.copyAwait(early, s.home, "copy")

		late := s.copySource("late")
		assert.Contains(t, s.ruleAwaitProblem(older, v1alpha1.ReasonConflict), incumbent.GetName())
		s.assertUntouched(made)
		s.delete(incumbent)
		s.copyAwait(late, s.home, "copy")
	})

	run(t, "a terminating namespace is listed, and counts only where it is named", func(t *testing.T, s *scene) {
		source, healthy, ending := s.copySource("db"), s.copyTeam(), s.copyTeam()
		s.patch(ending, `metadata: {finalizers: [example.com/hold]}`)
		s.delete(ending)
		s.copyCatchUp()
		swept := s.rulePush(`{source: {name: db}, targets: [%s]}`, s.copyTeams())
		spelt := s.rulePush(`{source: {name: db}, targets: [{namespace: %s, name: other}]}`, ending.Name)

		s.copyAwait(source, healthy.Name, "db")
		status := s.ruleAwaitCounts(swept, 1, 1)
		require.Len(t, status.Targets, 2)
		assert.Equal(t, ending.Name, status.Targets[0].Namespace)
		assert.Equal(t, v1alpha1.ReasonNamespaceMissing, status.Targets[0].Phase)
		s.ruleAwaitReason(swept, v1alpha1.ReasonReplicated)
		assert.Contains(t, s.ruleAwaitProblem(spelt, v1alpha1.ReasonNamespaceMissing), "being deleted")
	})

	run(t, "an invalid rule keeps its copies, and names its fault", func(t *testing.T, s *scene) {
		source := s.copySource("db")
		rule := s.rulePush(`{source: {name: db}, targets: [{name: copy}]}`)
		made := s.copyAwait(source, s.home, "copy")

		for target, fault := range map[string]string{
			`{namespaces: {names: ["team-("]}}`:                 "namespaces",
			`{namespaces: {matchLabels: {"not a key": a}}}`:     "namespaces",
			`{name: a, labels: {kubeferry.dev/output: copy}}`:   v1alpha1.LabelOutput,
			`{name: a, keys: [{from: token}, {from: token}]}`:   "twice",
			`{name: db, labels: {same-namespace-and-name: ""}}`: "source itself",
		} {
			s.patch(rule, `spec: {targets: [%s]}`, target)
			assert.Contains(t, s.ruleAwaitProblem(rule, v1alpha1.ReasonInvalidSpec), fault)
		}
		s.ruleAwaitProblem(s.rulePull(`source: {name: db}`), v1alpha1.ReasonInvalidSpec)
		s.copyCatchUp()
		s.assertUntouched(source, made)
	})

	run(t, "a source may be made after its rule", func(t *testing.T, s *scene) {
		rule := s.rulePush(`{source: {name: db}, targets: [{name: copy}]}`)
		assert.Contains(t, s.ruleAwaitProblem(rule, v1alpha1.ReasonSourceGone), s.home+"/db")
		assert.Equal(t, &v1alpha1.SourceStatus{}, s.ruleAwaitCounts(rule, 1, 0).Source)

		s.copyAwait(s.copySource("db"), s.home, "copy")
		s.ruleAwaitReason(rule, v1alpha1.ReasonReplicated)
	})

	run(t, "a key that leaves the source keeps the last good copy", func(t *testing.T, s *scene) {
		source := s.copySource("db")
		rule := s.rulePush(`{source: {name: db}, targets: [{name: copy, keys: [{from: token}]}]}`)
		made := s.copyAwait(source, s.home, "copy")

		s.setData(source, map[string]string{"other": secretValue()})
		assert.Contains(t, s.ruleAwaitProblem(rule, v1alpha1.ReasonKeyMissing), `"token"`)
		s.assertUntouched(made)
	})

	run(t, "a chain carries changes to its end, and a cycle stops at the source", func(t *testing.T, s *scene) {
		source := s.copySource("a")
		s.rulePush(`{source: {name: b}, targets: [{name: c}]}`)
		s.rulePush(`{source: {name: a}, targets: [{name: b}]}`)
		s.copyAwait(source, s.home, "c")

		closing := s.rulePush(`{source: {name: c}, targets: [{name: a}], adopt: true}`)
		assert.Contains(t, s.ruleAwaitProblem(closing, v1alpha1.ReasonConflict), "cycle")
		s.assertUntouched(source)
		s.copyRotate(source)
		s.copyAwait(source, s.home, "c")
		s.assertUntouched(source)
	})

	run(t, "a cycle does not keep a deleted source alive", func(_ *testing.T, s *scene) {
		source := s.copySource("a")
		s.rulePush(`{source: {name: a}, targets: [{name: b}], deletion: {gracePeriod: 1s}}`)
		made := s.copyAwait(source, s.home, "b")
		s.ruleAwaitReason(s.rulePush(`{source: {name: b}, targets: [{name: a}]}`), v1alpha1.ReasonConflict)

		s.delete(source)
		s.awaitGone(source, made)
	})
}
