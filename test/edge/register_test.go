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
	s := newSite(t, "again", shop)
	orders := s.configMap("orders")
	manifest, told := s.register()

	t.Run("it makes the config, writes a private file, and gives the next steps", func(t *testing.T) {
		assert.Equal(t, "edge-again", field(s.in(t).hub.get(s.config()), "spec.upSyncNamespace"))
		assert.Contains(t, told, "apply -f edge.yaml")
		assert.Contains(t, told, "kubectl edit edgesyncconfig again")
		file, err := os.Stat(filepath.Join(s.dir, "edge.yaml"))
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), file.Mode().Perm())

		table, _, _ := s.in(t).kubeferry("status")
		assert.Regexp(t, `again +False +NotYetSeen`, table)
	})

	t.Run("run again, it changes nothing", func(t *testing.T) {
		second, told := s.in(t).register()
		assert.Equal(t, manifest, second)
		assert.NotRegexp(t, `created|updated|deleted`, told)
	})

	s.edge.apply(manifest)
	s.startAgent()
	s.awaitReady()

	t.Run("a wider config is refused until it is run again", func(t *testing.T) {
		s := s.in(t)
		s.hub.create(namespace(s.name), ``)
		s.hub.create(orders, ``)
		s.configure(allConfigMaps)
		assert.Contains(t, s.awaitProblem("*", v1alpha1.ReasonNotAllowed).Message, "run kubeferry edge-sync again")

		second, told := s.register()
		assert.Equal(t, manifest, second)
		assert.Contains(t, told, "created Role again/kubeferry:edge:again")
		s.edge.await(orders)
		s.awaitCounts(1, 0)
		assert.True(t, apierrors.IsForbidden(s.asEdge().Update(t.Context(), s.hub.get(orders))), "the edge may only read it")
	})

	t.Run("a narrower config takes the right away", func(t *testing.T) {
		s := s.in(t)
		s.configure(`downSyncedResources: []`)
		s.register()
		s.edge.awaitGone(orders)
		edge, obj := s.asEdge(), orders.with(t, ``)
		eventually(t, func(c *assert.CollectT) {
			assert.True(c, apierrors.IsForbidden(edge.Get(t.Context(), client.ObjectKeyFromObject(obj), obj)))
		})
	})

	t.Run("deleting the token's Secret revokes it, and the next run makes another", func(t *testing.T) {
		s := s.in(t)
		s.hub.remove(ref{"v1", "Secret", "kubeferry-edges", "again-token"})
		second, _ := s.register()
		assert.NotEqual(t, manifest, second)
		edge, obj := s.asEdge(), s.config().with(t, ``)
		eventually(t, func(c *assert.CollectT) {
			assert.True(c, apierrors.IsUnauthorized(edge.Get(t.Context(), client.ObjectKeyFromObject(obj), obj)))
		})
	})
}

func TestEdgeSyncWarnsOfWideRights(t *testing.T) {
	t.Parallel()
	s := newSite(t, "wide", shop)
	s.configure(`upSyncNamespace: edge-wide, upSyncedResources: [{kind: Pod, namespace: "*", name: "*"}, {kind: Node, name: "*"}],
		downSyncedResources: [{kind: Secret, namespace: "*", name: "*"}, {kind: ConfigMap, name: "*"}]`)
	_, told := s.register()
	for _, warning := range []string{
		"lets the edge run pods here", "nothing is granted for Node", "lets the edge read other edges' tokens", "nothing is granted for ConfigMap",
	} {
		assert.Contains(t, told, warning)
	}
}

func TestEdgeSyncRefuses(t *testing.T) {
	t.Parallel()
	s := newSite(t, "never", shop)
	s.hub.create(ref{"v1", "ServiceAccount", "default", "never"}, ``)
	powerless, err := hub.AccountKubeconfig(t.Context(), "default", "never")
	require.NoError(t, err)
	for want, c := range map[string]struct {
		user       []byte
		name, file string
	}{
		"cannot be the name of an edge": {s.user, "Never", "edge.yaml"},
		"cannot be written":             {s.user, "never", "missing/edge.yaml"},
		"does not serve EdgeSyncConfig": {depot.TokenKubeconfig(), "never", "edge.yaml"},
		"nothing was changed":           {powerless, "never", "edge.yaml"},
	} {
		s.user = c.user
		_, told, err := s.kubeferry("edge-sync", c.name, "--syncer-image", image, "-o", c.file)
		require.Error(t, err)
		assert.Contains(t, told, want)
		assert.NoFileExists(t, filepath.Join(s.dir, c.file))
	}
	assert.True(t, s.hub.lacks(s.config()))
}
