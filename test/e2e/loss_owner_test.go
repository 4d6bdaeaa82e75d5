package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestMissingOwner(t *testing.T) {
	t.Parallel()

	// exclusiveHub has no garbage collector, which would delete a Secret whose controller is gone.
	runWithOwnOperator(t, "an owner that is deleted, orphans its Secret and is restored takes nothing away", func(t *testing.T, env *testEnv) {
		env.grantRightToRead(managedResource)
		owner, cluster := env.createOwner(managedResource, uniqueName("managed")), fakeCluster()
		env.patch(owner, `metadata: {labels: {env: prod, size: large}, annotations: {account: "42"}}`)
		source := env.createOwnedSource("connection", cluster, owner)
		sync := env.createSynchronizer(`{deletion: {gracePeriod: 0s},
			cluster: {name: "{{ .Owner.Name }}", copyLabels: [env], copyAnnotations: [account], labels: {size: "{{ .Owner.Labels.size }}"}}}`)
		before := env.awaitClusterSecret(owner.GetName())

		env.delete(owner)
		assertCauseAndRemedy(t, env.awaitClusterStatus(sync, source, v1alpha1.ReasonOwnerMissing).Message, owner.GetName())
		env.awaitEvent(sync, v1alpha1.ReasonOwnerMissing)
		env.assertUnchanged(before)

		require.NoError(t, env.operator.Stop())
		rotated := cluster.withNewToken()
		source.OwnerReferences = nil
		env.setKubeconfig(source, rotated.String())
		require.NoError(t, env.operator.Restart(t.Context()))
		env.awaitClusterStatus(sync, source, v1alpha1.ReasonOwnerMissing)
		after := env.awaitToken(owner.GetName(), rotated.Token)
		assert.Equal(t, before.Labels, after.Labels)
		assert.Equal(t, "42", after.Annotations["account"])

		restored := env.createOwner(managedResource, owner.GetName())
		env.patch(restored, `metadata: {labels: {env: prod, size: small}, annotations: {account: "42"}}`)
		source.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(restored, restored.GroupVersionKind())}
		require.NoError(t, env.hub.Client.Update(t.Context(), source))
		env.awaitOutput(owner.GetName(), func(c *assert.CollectT, output *corev1.Secret) { assert.Equal(c, "small", output.Labels["size"]) })
		env.awaitReady(sync)
	})

	run(t, "a copied annotation gets the grace period", func(t *testing.T, env *testEnv) {
		r := env.register(`cluster: {copyAnnotations: [account]}`)
		for _, value := range []string{`"42"`, "null"} {
			env.patch(r.source, `metadata: {annotations: {account: %s}}`, value)
			env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered)
			assert.Equal(t, "42", env.awaitClusterSecret("demo").Annotations["account"])
		}
	})
}
