package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// The subtests share an operator that each of them stops, so they take turns.
func TestRestart(t *testing.T) {
	t.Parallel()
	hub := testbed.NewHub(t, testbed.Options{})
	operator := hub.NewOperator(t, testbed.OperatorOptions{Flags: sceneFlags})

	t.Run("it writes to no output, whatever state the output is in", func(t *testing.T) {
		s := newSceneOn(t, hub, operator)
		team, workload := s.namespace("team"), sharedWorkload.get(t)
		s.patch(newNamespace(s.home, nil), `metadata: {labels: {team: a}}`)
		r := s.registerCluster(parseKubeconfig(t, workload.TokenKubeconfig()),
			`{cluster: {copyLabels: [team]}, replicateTo: [{namespace: %s}], deletion: {gracePeriod: 1h}}`, team)
		s.awaitIncarnation(r.sync, workload, 1)
		refused, gone := s.source("refused", fakeCluster()), s.source("gone", fakeCluster())
		s.awaitCopies(r.sync, 3, 3)
		s.rewrite(refused, "{")
		s.delete(gone)
		s.awaitEntry(r.sync, refused, v1alpha1.ReasonInvalidKubeconfig)
		s.awaitDeadline("gone")
		s.catchUp()

		require.NoError(t, operator.Stop())
		before, err := hub.Requests()
		require.NoError(t, err)
		require.NoError(t, operator.Restart(t.Context()))
		s.catchUp()
		s.catchUp()

		after, err := hub.Requests()
		require.NoError(t, err)
		writes := after[len(before):].For("secrets").Writes()
		assert.NotEmpty(t, writes, "catching up writes, so the audit log must show that")
		assert.Empty(t, writes.Where(func(r testbed.Request) bool {
			return slices.Contains([]string{s.home, s.argocd, team}, r.Namespace)
		}))
		s.awaitEntry(r.sync, gone, v1alpha1.ReasonSourceGone)
	})

	t.Run("a grace period runs on across a crash", func(t *testing.T) {
		s := newSceneOn(t, hub, operator)
		r := s.register(`deletion: {gracePeriod: %s}`, 2*shortGrace)
		s.delete(r.sync)
		_, deadline := s.awaitDeadline("demo")

		operator.Kill()
		require.NoError(t, operator.Restart(t.Context()))
		s.awaitGone(r.output)
		assert.False(t, time.Now().Before(deadline), "the output went before %s", deadline)
	})

	t.Run("what happened while it was down is made good, with no Argo CD installed", func(t *testing.T) {
		recreated, orphaned, retained := newSceneOn(t, hub, operator), newSceneOn(t, hub, operator), newSceneOn(t, hub, operator)
		r := recreated.register(`argocd: {onRecreate: Sync}`)
		orphan := orphaned.register(`deletion: {gracePeriod: 0s}`)
		kept := retained.register(`deletion: {policy: Retain, gracePeriod: 0s}`)

		require.NoError(t, operator.Stop())
		next := fakeCluster()
		recreated.rewrite(r.source, next.String())
		orphaned.delete(orphan.sync, kept.sync)
		require.NoError(t, operator.Restart(t.Context()))

		assert.Equal(t, "2", recreated.awaitToken("demo", next.Token).Annotations[v1alpha1.AnnotationIncarnation])
		orphaned.awaitGone(orphan.output)
		recreated.catchUp()
		recreated.catchUp()
		assert.Equal(t, []string{"cluster-demo"}, retained.outputNames())
		recreated.awaitReady(r.sync)
		events, err := recreated.events(r.sync)
		require.NoError(t, err)
		assert.NotContains(t, events, v1alpha1.ReasonFailed)
	})
}
