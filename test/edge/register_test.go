package edge

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestEdgeSync(t *testing.T) {
	t.Parallel()
	env := newEnv(t, "again", sharedEdge)
	orders := env.configMap("orders")
	manifest, stderr := env.register()

	t.Run("it makes the config, writes a private file, and gives the next steps", func(t *testing.T) {
		assert.Equal(t, "edge-again", field(env.forSubtest(t).hub.get(env.config()), "spec.upSyncNamespace"))
		assert.Contains(t, stderr, "apply -f edge.yaml")
		assert.Contains(t, stderr, "kubectl edit edgesyncconfig again")
		file, err := os.Stat(filepath.Join(env.dir, "edge.yaml"))
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), file.Mode().Perm())

		table, _, _ := env.forSubtest(t).kubeferry("status")
		assert.Regexp(t, `again +False +NotYetSeen`, table)
	})

	t.Run("run again, it changes nothing", func(t *testing.T) {
		second, stderr := env.forSubtest(t).register()
		assert.Equal(t, manifest, second)
		assert.NotRegexp(t, `created|updated|deleted`, stderr)
	})

	env.edge.apply(manifest)
	env.startAgent()
	env.awaitReady()

	t.Run("a wider config is refused until it is run again", func(t *testing.T) {
		env := env.forSubtest(t)
		env.hub.create(namespace(env.name), ``)
		env.hub.create(orders, ``)
		env.setSpec(allConfigMaps)
		env.awaitProblem("*", v1alpha1.ReasonNotAllowed, "run kubeferry edge-sync again")

		second, stderr := env.register()
		assert.Equal(t, manifest, second)
		assert.Contains(t, stderr, "created Role again/kubeferry:edge:again")
		env.edge.await(orders)
		env.awaitCounts(1, 0)
		assert.True(t, apierrors.IsForbidden(env.agentHubClient().Update(t.Context(), env.hub.get(orders))), "the edge may only read it")
	})

	t.Run("a narrower config removes the permission", func(t *testing.T) {
		env := env.forSubtest(t)
		env.setSpec(`downSyncedResources: []`)
		env.register()
		env.edge.awaitGone(orders)
		edge, obj := env.agentHubClient(), orders.object(t, ``)
		eventually(t, func(c *assert.CollectT) {
			assert.True(c, apierrors.IsForbidden(edge.Get(t.Context(), client.ObjectKeyFromObject(obj), obj)))
		})
	})

	t.Run("deleting the token's Secret revokes it, and the next run makes another", func(t *testing.T) {
		env := env.forSubtest(t)
		env.hub.delete(ref{"v1", "Secret", "kubeferry-edges", "again-token"})
		second, _ := env.register()
		assert.NotEqual(t, manifest, second)
		edge, obj := env.agentHubClient(), env.config().object(t, ``)
		eventually(t, func(c *assert.CollectT) {
			assert.True(c, apierrors.IsUnauthorized(edge.Get(t.Context(), client.ObjectKeyFromObject(obj), obj)))
		})
	})
}

func TestEdgeSyncWarnsOfWideRights(t *testing.T) {
	t.Parallel()
	env := newEnv(t, "wide", sharedEdge)
	env.setSpec(`upSyncNamespace: edge-wide, upSyncedResources: [{kind: Pod, namespace: "*", name: "*"}, {kind: Node, name: "*"}],
		downSyncedResources: [{kind: Secret, namespace: "*", name: "*"}, {kind: ConfigMap, name: "*"}]`)
	_, stderr := env.register()
	for _, warning := range []string{
		"lets the edge run pods here", "nothing is granted for Node", "lets the edge read other edges' tokens", "nothing is granted for ConfigMap",
	} {
		assert.Contains(t, stderr, warning)
	}
}

func TestEdgeSyncRefuses(t *testing.T) {
	t.Parallel()
	env := newEnv(t, "never", sharedEdge)
	env.hub.create(ref{"v1", "ServiceAccount", "default", "never"}, ``)
	unprivileged, err := hub.AccountKubeconfig(t.Context(), "default", "never")
	require.NoError(t, err)
	for want, c := range map[string]struct {
		userKubeconfig []byte
		name, file     string
	}{
		"cannot be the name of an edge": {env.userKubeconfig, "Never", "edge.yaml"},
		"cannot be written":             {env.userKubeconfig, "never", "missing/edge.yaml"},
		"does not serve EdgeSyncConfig": {minimalEdge.TokenKubeconfig(), "never", "edge.yaml"},
		"nothing was changed":           {unprivileged, "never", "edge.yaml"},
	} {
		env.userKubeconfig = c.userKubeconfig
		_, stderr, err := env.kubeferry("edge-sync", c.name, "--syncer-image", image, "-o", c.file)
		require.Error(t, err)
		assert.Contains(t, stderr, want)
		assert.NoFileExists(t, filepath.Join(env.dir, c.file))
	}
	assert.True(t, env.hub.isAbsent(env.config()))
}
