package e2e

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

func TestRestartKeepsClustersAndImports(t *testing.T) {
	t.Parallel()

	runWithOwnOperator(t, "a wrong flag deletes no cluster Secret, and takes no label off it", func(_ *testing.T, env *testEnv) {
		env.patch(newNamespace(env.ns, nil), `metadata: {labels: {env: prod}}`)
		right, wrong := "--argocd-namespace="+env.argocdNS, env.createNamespace("argocd")
		var r registration
		env.whileOperatorHas([]string{right}, func() {
			r = env.register(`{argocd: {namespace: %s}, cluster: {copyLabels: [env]}, deletion: {gracePeriod: 0s}}`, env.argocdNS)
			env.patch(r.sync, `spec: {argocd: null}`)
			env.awaitReady(r.sync)
			r.output = env.awaitClusterSecret("demo")
		})
		awaitMessage := func(part string) {
			env.awaitStatus(r.sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
				require.Len(c, status.Clusters, 1)
				assert.Contains(c, status.Clusters[0].Message, part)
			})
		}

		env.whileOperatorHas([]string{right, "--trusted-namespaces=trsuted-.*"}, func() { env.awaitNotReady(r.sync, v1alpha1.ReasonNotAllowed) })
		env.whileOperatorHas([]string{right, "--watch-namespaces=" + testbed.OperatorNamespace + "," + env.ns}, func() { awaitMessage("--watch-namespaces") })
		env.whileOperatorHas([]string{"--argocd-namespace=" + wrong}, func() {
			awaitMessage("--argocd-namespace")
			env.awaitRegistrationSync()
			env.assertUnchanged(r.output)
			env.delete(r.sync)
			env.awaitGone(r.output)
		})
	})

	runWithOwnOperator(t, "a wrong flag revokes no import", func(t *testing.T, base *testEnv) {
		env := newImportEnv(base, sharedSourceCluster.get(t))
		env.bootstrap(env.allowFlag("pod-lister"))
		imp := env.createImport(env.ns, "pod-lister")
		secret := env.awaitImported(imp)

		base.whileOperatorHas([]string{"--trusted-namespaces=trsuted-.*"}, func() { env.awaitReason(imp, v1alpha1.ReasonNotAllowed) })
		env.assertUnchanged(secret)
		assert.Equal(t, env.user("pod-lister"), env.userOf(t, secret))
	})

	runWithOwnOperator(t, "a cluster prod-1 with a project stays in the fleet while its synchronizer is suspended", func(_ *testing.T, env *testEnv) {
		source := env.createKubeconfigSecret("prod-1", fakeCluster())
		sync := env.createSynchronizer(`argocd: {project: team}`)
		env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)
		env.patch(sync, `spec: {suspend: true}`)

		env.whileOperatorHas([]string{"--argocd-namespace=" + env.argocdNS}, func() {
			imports := &importEnv{cliUser: env.adminCLI(), cluster: "prod-1", remoteNS: "default"}
			imports.awaitReason(imports.createImport(env.ns, "default"), v1alpha1.ReasonUnreachable) // Outside the fleet it would be UnknownCluster.
		})
	})
}

// whileOperatorHas stops the test's own operator, and runs another with more flags during the call. The first is started again when the test ends.
func (env *testEnv) whileOperatorHas(flags []string, during func()) {
	env.t.Helper()
	if env.operator.Process().Running() {
		require.NoError(env.t, env.operator.Stop())
		env.t.Cleanup(func() { assert.NoError(env.t, env.operator.Restart(context.WithoutCancel(env.t.Context()))) })
	}
	other := env.hub.NewOperator(env.t, testbed.OperatorOptions{Flags: slices.Concat(operatorFlags, flags)})
	during()
	require.NoError(env.t, other.Stop())
}
