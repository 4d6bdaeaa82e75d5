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

func TestCopyUpkeep(t *testing.T) {
	t.Parallel()

	run(t, "an edited or deleted copy is repaired, and what others add stays", func(_ *testing.T, s *scene) {
		source := s.copySource("db")
		s.rulePush(`{source: {name: db}, targets: [{name: copy, labels: {ours: a}}]}`)
		made := s.copyAwait(source, s.home, "copy")

		s.patch(made, `{metadata: {labels: {ours: null, theirs: b}}, stringData: {token: edited, extra: theirs}}`)
		s.awaitSecret(s.home, "copy", func(c *assert.CollectT, made *corev1.Secret) {
			assert.Equal(c, map[string][]byte{"token": source.Data["token"], "extra": []byte("theirs")}, made.Data)
			assert.Equal(c, map[string]string{"ours": "a", "theirs": "b"}, copyUnmarked(made.Labels))
		})
		s.delete(made)
		s.copyAwait(source, s.home, "copy")

		s.setData(source, map[string]string{"renamed": secretValue()})
		s.copyAwait(source, s.home, "copy")
	})

	run(t, "copies follow new and relabelled namespaces", func(_ *testing.T, s *scene) {
		source, relabelled := s.copySource("db"), newNamespace(s.namespace("team"), nil)
		rule := s.rulePush(`{source: {name: db}, targets: [%s]}`, s.copyTeams())
		s.ruleAwaitReason(rule, v1alpha1.ReasonReplicated)

		stays := s.copyAwait(source, s.copyTeam().Name, "db")
		s.patch(relabelled, `metadata: {labels: {team-of: %s}}`, s.home)
		goes := s.copyAwait(source, relabelled.Name, "db")
		s.ruleAwaitCounts(rule, 2, 2)

		s.patch(relabelled, `metadata: {labels: null}`)
		s.awaitGone(goes)
		s.ruleAwaitCounts(rule, 1, 1)
		s.assertUntouched(source, stays)
	})

	run(t, "a narrowed or deleted rule prunes without a grace period", func(_ *testing.T, s *scene) {
		source := s.copySource("db")
		rule := s.rulePush(`{source: {name: db}, targets: [{name: a}, {name: b}], deletion: {gracePeriod: 1h}}`)
		a, b := s.copyAwait(source, s.home, "a"), s.copyAwait(source, s.home, "b")

		s.patch(rule, `spec: {targets: [{name: a}]}`)
		s.awaitGone(b)
		s.awaitEvent(rule, v1alpha1.ReasonDeleted)
		s.assertUntouched(a)
		s.delete(rule)
		s.awaitGone(a)
		s.assertUntouched(source)
	})

	run(t, "Retain keeps a copy when its target, its source or its rule goes", func(_ *testing.T, s *scene) {
		source := s.copySource("db")
		rule := s.rulePush(`{source: {name: db}, targets: [{name: a}, {name: b}], deletion: {policy: Retain, gracePeriod: 0s}}`)
		a, b := s.copyAwait(source, s.home, "a"), s.copyAwait(source, s.home, "b")

		s.patch(rule, `spec: {targets: [{name: a}]}`)
		s.ruleAwaitCounts(rule, 1, 1)
		s.delete(source)
		s.ruleAwaitReason(rule, v1alpha1.ReasonSourceGone)
		s.delete(rule)
		s.copyCatchUp()
		s.copyAssertKept(a)
		s.copyAssertKept(b)
	})

	run(t, "a copy outlives its source by the grace period", func(t *testing.T, s *scene) {
		source := s.copySource("db")
		rule := s.rulePull(`{source: {name: db}, targets: [{name: copy}], deletion: {gracePeriod: %s}}`, shortGrace)
		made := s.copyAwait(source, s.home, "copy")

		unwanted := time.Now()
		s.delete(source)
		s.awaitGone(made)
		assertGraceWasGiven(t, unwanted)
		s.ruleAwaitProblem(rule, v1alpha1.ReasonSourceGone)
	})

	run(t, "a source that comes back in time keeps its copy", func(t *testing.T, s *scene) {
		source := s.copySource("db")
		s.rulePush(`{source: {name: db}, targets: [{name: copy}], deletion: {gracePeriod: 1h}}`)
		before := s.copyAwait(source, s.home, "copy")

		s.delete(source)
		s.awaitSecret(s.home, "copy", func(c *assert.CollectT, made *corev1.Secret) {
			assert.Contains(c, made.Annotations, v1alpha1.AnnotationDeleteAfter)
		})
		after := s.copyAwait(s.copySource("db"), s.home, "copy")
		assert.Equal(t, before.UID, after.UID)
		assert.NotContains(t, after.Annotations, v1alpha1.AnnotationDeleteAfter)
	})

	run(t, "each copy costs one write and no read", func(t *testing.T, s *scene) {
		teams := map[string]bool{s.copyTeam().Name: true, s.copyTeam().Name: true, s.copyTeam().Name: true}
		assertCost := func(verbs map[string]int) {
			s.copyCatchUp()
			requests, err := s.hub.Requests()
			require.NoError(t, err)
			counted := map[string]int{}
			for _, r := range requests.Where(func(r testbed.Request) bool { return teams[r.Namespace] }) {
				counted[r.Verb+" "+r.Resource]++
			}
			assert.Equal(t, verbs, counted)
		}
		source := s.copyTLSSource()
		rule := s.rulePush(`{source: {name: tls}, targets: [%s]}`, s.copyTeams())
		s.ruleAwaitCounts(rule, 3, 3)
		assertCost(map[string]int{"create secrets": 3})

		s.patch(source, `stringData: {tls.crt: renewed}`)
		s.ruleAwaitVersion(rule, source)
		s.patch(source, `metadata: {annotations: {not: copied}}`)
		s.ruleAwaitVersion(rule, source)
		assertCost(map[string]int{"create secrets": 3, "update secrets": 3})
	})
}
