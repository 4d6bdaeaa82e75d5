package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

func TestCopiesWaitForTheRestOfABackup(t *testing.T) {
	t.Parallel()
	env := newCopyEnv(t)
	p, source, lateSource := env.createGrantedPull(), env.createSecret("db"), env.createSecret("late")
	graceful := env.createPushRule(`{source: {name: db}, targets: [{name: graceful}], deletion: {gracePeriod: 3h}}`)
	plain := env.createPushRule(`{source: {name: db}, targets: [{name: restored}, {name: plain}]}`)
	env.createPushRule(`{source: {name: late}, targets: [{name: sourceless}], deletion: {gracePeriod: 0s}}`)
	withGrace, restored, withoutGrace := env.awaitCopy(source, env.ns, "graceful"), env.awaitCopy(source, env.ns, "restored"), env.awaitCopy(source, env.ns, "plain")
	sourceless := env.awaitCopy(lateSource, env.ns, "sourceless")

	require.NoError(t, env.operator.Stop())
	env.delete(graceful, plain, p.grant, lateSource)
	env.restoreCopies(restored, sourceless, p.replica)
	require.NoError(t, env.operator.Restart(t.Context()))
	env.awaitCopyDeadline(withGrace, 3*time.Hour)
	for _, replica := range []*corev1.Secret{restored, sourceless, p.replica} {
		env.awaitCopyDeadline(replica, time.Hour)
	}
	env.awaitGone(withoutGrace)

	env.createAgain(graceful, plain, p.grant, lateSource)
	for _, replica := range []*corev1.Secret{withGrace, restored, sourceless, p.replica} {
		env.awaitNoCopyDeadline(replica)
	}
	env.delete(graceful, plain, p.grant)
	env.awaitGone(withGrace, restored, p.replica)
}

func TestCopiesInOtherClustersWaitForARebuiltHub(t *testing.T) {
	t.Parallel()
	env := newCopyEnv(t)
	workload := fleetEnv{testEnv: env.testEnv}.on(sharedWorkload.get(t))
	name, clusterSecret := env.joinFleet(sharedWorkload.get(t))
	source, team := env.createSecret("db"), workload.createNamespace("team")
	rule := env.createPushRule(`{source: {name: db}, targets: [{clusters: {names: [%s]}, namespace: %s}]}`, name, team)
	replica := workload.awaitCopy(source, team, "db")

	require.NoError(t, env.operator.Stop())
	env.delete(rule)
	mark, _ := ownership.Read(replica)
	env.eventually(func(c *assert.CollectT) { assert.True(c, change.Restored(mark, time.Now().Truncate(time.Second))) })
	env.createAgain(clusterSecret)
	require.NoError(t, env.operator.Restart(t.Context()))
	workload.awaitCopyDeadline(replica, time.Hour)

	env.createAgain(rule)
	workload.awaitNoCopyDeadline(replica)
	env.delete(rule)
	workload.awaitGone(replica)
}
