package edge

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/internal/model/ownership"
)

func TestReplacedMarkersArePutBack(t *testing.T) {
	t.Parallel()
	env := newSyncedEnv(t, "remarked", allConfigMaps)
	for _, c := range []struct{ name, replaced, overwrite, wantData string }{
		{"labels", "labels", "true", "hub"},
		{"annotations", "annotations", "true", "hub"},
		{"create-only-labels", "labels", "false", "edge"},
		{"create-only-annotations", "annotations", "false", "edge"},
	} {
		t.Run(c.name, func(t *testing.T) {
			env, output := env.forSubtest(t), env.configMap(c.name)
			env.hub.create(output, `metadata: {annotations: {edge.kubestellar.io/downsync-overwrite: "`+c.overwrite+`"}}, data: {by: hub}`)
			before := env.edge.await(output)
			env.edge.patch(output, `metadata: {`+c.replaced+`: null}, data: {by: edge}`)
			eventually(t, func(collect *assert.CollectT) {
				after, err := env.edge.find(output)
				require.NoError(collect, err)
				_, marked := ownership.Read(after)
				assert.True(collect, marked)
				assert.Equal(collect, before.GetUID(), after.GetUID())
				assert.Equal(collect, c.wantData, field(after, "data.by"))
			})
			env.hub.delete(output)
			env.edge.awaitGone(output)
		})
	}
}
