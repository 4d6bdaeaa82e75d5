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
	operator := hub.NewOperator(t, testbed.OperatorOptions{Flags: operatorFlags})

	t.Run("it writes to no output, whatever state the output is in", func(t *testing.T) {
		env := newEnvOn(t, hub, operator)
		team, workload := env.createNamespace("team"), sharedWorkload.get(t)
		env.patch(newNamespace(env.ns, nil), `metadata: {labels: {team: a}}`)
		r := env.registerCluster(parseKubeconfig(t, workload.TokenKubeconfig()),
			`{cluster: {copyLabels: [team]}, replicateTo: [{namespace: %s}], deletion: {gracePeriod: 1h}}`, team)
		env.awaitIncarnation(r.sync, workload, 1)
		refused, gone := env.createKubeconfigSecret("refused", fakeCluster()), env.createKubeconfigSecret("gone", fakeCluster())
		env.awaitCopies(r.sync, 3, 3)
		env.setKubeconfig(refused, "{")
		env.delete(gone)
		env.awaitClusterStatus(r.sync, refused, v1alpha1.ReasonInvalidKubeconfig)
		env.awaitDeleteAfter("gone")
		env.awaitRegistrationSync()

		require.NoError(t, operator.Stop())
		before, err := hub.Requests()
		require.NoError(t, err)
		require.NoError(t, operator.Restart(t.Context()))
		env.awaitRegistrationSync()
		env.awaitRegistrationSync()

		after, err := hub.Requests()
		require.NoError(t, err)
		writes := after[len(before):].For("secrets").Writes()
		assert.NotEmpty(t, writes, "catching up writes, so the audit log must show that")
		assert.Empty(t, writes.Where(func(r testbed.Request) bool {
			return slices.Contains([]string{env.ns, env.argocdNS, team}, r.Namespace)
		}))
		env.awaitClusterStatus(r.sync, gone, v1alpha1.ReasonSourceGone)
	})

	t.Run("a grace period continues after a crash", func(t *testing.T) {
		env := newEnvOn(t, hub, operator)
		r := env.register(`deletion: {gracePeriod: %s}`, 2*shortGracePeriod)
		env.delete(r.sync)
		// Polling could miss the whole grace period on a busy machine.
		deadline, err := time.Parse(time.RFC3339, env.firstOutputSince(r.output).Annotations[v1alpha1.AnnotationDeleteAfter])
		require.NoError(t, err)

		operator.Kill()
		require.NoError(t, operator.Restart(t.Context()))
		env.awaitGone(r.output)
		assert.False(t, time.Now().Before(deadline), "the output was deleted before %s", deadline)
	})

	t.Run("what happened while it was down is caught up with, with no Argo CD installed", func(t *testing.T) {
		recreated, orphaned, retained := newEnvOn(t, hub, operator), newEnvOn(t, hub, operator), newEnvOn(t, hub, operator)
		r := recreated.register(`argocd: {onRecreate: Sync}`)
		orphan := orphaned.register(`deletion: {gracePeriod: 0s}`)
		kept := retained.register(`deletion: {policy: Retain, gracePeriod: 0s}`)

		require.NoError(t, operator.Stop())
		next := fakeCluster()
		recreated.setKubeconfig(r.source, next.String())
		orphaned.delete(orphan.sync, kept.sync)
		require.NoError(t, operator.Restart(t.Context()))

		assert.Equal(t, "2", recreated.awaitToken("demo", next.Token).Annotations[v1alpha1.AnnotationIncarnation])
		orphaned.awaitGone(orphan.output)
		recreated.awaitRegistrationSync()
		recreated.awaitRegistrationSync()
		assert.Equal(t, []string{"cluster-demo"}, retained.outputNames())
		recreated.awaitReady(r.sync)
		events, err := recreated.events(r.sync)
		require.NoError(t, err)
		assert.NotContains(t, events, v1alpha1.ReasonFailed)
	})
}
