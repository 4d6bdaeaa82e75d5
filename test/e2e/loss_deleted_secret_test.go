package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/argocd"
)

func TestDeletedClusterSecret(t *testing.T) {
	t.Parallel()

	run(t, "it comes back when the Applications that are being deleted have gone, and goes on counting", func(t *testing.T, env *testEnv) {
		r := env.registerRecreated(``)
		app := env.createDeletedApplication("demo")

		env.delete(r.output)
		assert.Contains(t, env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonPending).Message, "Applications")
		assert.Empty(t, env.outputNames())

		env.patch(app, `metadata: {finalizers: null}`)
		assert.Equal(t, "2", env.awaitClusterSecret("demo").Annotations[v1alpha1.AnnotationIncarnation])
	})

	run(t, "its copies stay meanwhile", func(_ *testing.T, env *testEnv) {
		r := env.register(`replicateTo: [{namespace: %s}]`, env.ns)
		replica := env.awaitSecret(env.ns, r.output.Name)
		app := env.createDeletedApplication("demo")

		env.delete(r.output)
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonPending)
		// The grace period is shortened only now, because a busy operator may take longer than that to find the Application.
		env.patch(r.sync, `spec: {deletion: {gracePeriod: %s}}`, shortGracePeriod)
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonPending)
		shortened := time.Now()
		env.eventually(func(c *assert.CollectT) { assert.Greater(c, time.Since(shortened), 2*shortGracePeriod) })
		env.awaitReplicationSync()
		env.assertSecretKept(replica)

		env.patch(app, `metadata: {finalizers: null}`)
		env.awaitReady(r.sync)
		env.assertSecretKept(replica)
	})

	run(t, "the label that argocd cluster rm removes waits as well", func(_ *testing.T, env *testEnv) {
		r := env.register(``)
		app := env.createDeletedApplication("demo")

		env.patch(r.output, `metadata: {labels: {%s: null}}`, secretTypeLabel)
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonPending)
		env.assertUnchanged(r.output)

		env.patch(app, `metadata: {finalizers: null}`)
		env.awaitLabel(secretTypeLabel, "cluster")
	})

	t.Run("one that was deleted while the operator was down waits as well", func(t *testing.T) {
		t.Parallel()
		env := newPrivateEnv(t, testbed.Options{})
		require.NoError(t, argocd.InstallCRDs(t.Context(), env.hub.Cluster, "Application"))
		r := env.register(``)

		require.NoError(t, env.operator.Stop())
		env.delete(r.output)
		app := env.createDeletedApplication("demo")
		require.NoError(t, env.operator.Restart(t.Context()))
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonPending)
		assert.Empty(t, env.outputNames())

		env.patch(app, `metadata: {finalizers: null}`)
		env.awaitClusterSecret("demo")
	})
}

// createDeletedApplication returns an Application that is being deleted, and stays until its finalizer is removed.
func (env *testEnv) createDeletedApplication(cluster string) *unstructured.Unstructured {
	env.t.Helper()
	app := env.createApplication("name: "+cluster, "{}")
	env.patch(app, `metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}`)
	env.delete(app)
	return app
}
