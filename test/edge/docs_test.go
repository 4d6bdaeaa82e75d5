package edge

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSampleConfig(t *testing.T) {
	t.Parallel()
	env := newEnv(t, "shop-1", sharedEdge)
	_, err := hub.Kubectl(t.Context(), "apply", "--validate=strict", "-f", "samples/edge-sync-config.yaml")
	require.NoError(t, err)
	env.connect()

	prices, report := ref{"v1", "ConfigMap", "shop", "prices"}, ref{"wgpolicyk8s.io/v1alpha2", "PolicyReport", "shop", "audit"}
	env.hub.create(prices, ``)
	env.edge.await(prices)
	env.edge.create(report, ``)
	env.hub.await(report.renamed("edge-shop-1", "shop.audit"))
	env.awaitCounts(2, 1)
	env.assertNothingForbidden()
}

func TestDocumentedExamples(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/edgesyncconfig.md")
	require.NoError(t, err)

	manifests := regexp.MustCompile("(?s)```yaml\n(.*?name: ([-a-z0-9]+).*?)```").FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, manifests)
	for _, manifest := range manifests {
		env := newEnv(t, manifest[2], sharedEdge)
		env.hub.apply(manifest[1])
		_, stderr := env.register()
		assert.NotContains(t, stderr, "nothing is granted")
	}

	t.Run("its commands remove an edge", func(t *testing.T) {
		for _, command := range regexp.MustCompile(`(?m)^kubectl (delete .*)$`).FindAllStringSubmatch(string(page), -1) {
			_, err := hub.Kubectl(t.Context(), strings.Fields(command[1])...)
			require.NoError(t, err)
		}
		const role = "kubeferry:edge:store-1"
		adminClient{hub, t}.awaitGone(ref{"v1", "Secret", "kubeferry-edges", "store-1-token"},
			ref{"rbac.authorization.k8s.io/v1", "ClusterRole", "", role}, ref{"rbac.authorization.k8s.io/v1", "Role", "store", role})
	})
}
