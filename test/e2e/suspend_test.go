package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestSuspend(t *testing.T) {
	t.Parallel()

	run(t, "nothing is created, updated or deleted until it is resumed", func(t *testing.T, env *testEnv) {
		team := env.createNamespace("team")
		r := env.register(`{deletion: {gracePeriod: 0s}, replicateTo: [{namespace: %s}]}`, team)
		toDelete := env.createKubeconfigSecret("doomed", fakeCluster())
		env.awaitCopies(r.sync, 2, 2)
		toDeleteOutput, toDeleteCopy := env.awaitClusterSecret("doomed"), env.awaitSecret(team, "cluster-doomed")

		env.patch(r.sync, `spec: {suspend: true}`)
		env.awaitStatus(r.sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
			if ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); assert.NotNil(c, ready) {
				assert.Equal(c, string(v1alpha1.ReasonSuspended), ready.Reason)
			}
		})
		rotated := r.cluster.withNewToken()
		env.setKubeconfig(r.source, rotated.String())
		env.delete(toDelete)
		env.createKubeconfigSecret("new", fakeCluster())
		env.awaitRegistrationSync()
		env.assertUnchanged(r.output, toDeleteOutput, toDeleteCopy)
		assert.Equal(t, []string{"cluster-demo", "cluster-doomed"}, env.outputNames())

		env.patch(r.sync, `spec: {suspend: false}`)
		env.awaitToken("demo", rotated.Token)
		env.awaitClusterSecret("new")
		env.awaitGone(toDeleteOutput, toDeleteCopy)
	})
}
