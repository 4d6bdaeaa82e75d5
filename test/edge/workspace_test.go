package edge

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestUpstreamWithWorkspacePath(t *testing.T) {
	t.Parallel()
	env := newEnv(t, "workspace", sharedEdge)
	workspaceProxy := newProxy(t, hub, "/clusters/root:edge:mb")
	env.userKubeconfig = workspaceProxy.kubeconfigThroughProxy(env.userKubeconfig)
	env.setSpec(`downSyncedResources: [{kind: ConfigMap, namespace: $name, name: orders}],
		upSyncedResources: [{kind: ConfigMap, namespace: $name, name: sales}, {kind: Event, namespace: $name, name: opened}]`)
	env.connect("--whole-mailbox")
	assert.Contains(t, string(env.upstreamKubeconfig()), workspaceProxy.server.URL+"/clusters/root:edge:mb")

	env.hub.create(namespace(env.name), ``)
	env.hub.create(env.configMap("orders"), `data: {count: "1"}`)
	env.edge.awaitField(env.configMap("orders"), "data.count", "1")
	env.edge.create(env.configMap("sales"), `data: {count: "2"}`)
	sales := env.hub.awaitField(env.configMap("sales"), "data.count", "2")
	assert.Equal(t, env.name, sales.GetLabels()[v1alpha1.LabelEdge])

	t.Run("an Event, which is served in two API groups, is not pruned through the other group", func(t *testing.T) {
		env := env.forSubtest(t)
		opened := env.ref("v1", "Event", "opened")
		env.edge.create(opened, `involvedObject: {namespace: workspace}, reason: Opened`)
		env.hub.await(opened)
		var found atomic.Bool
		workspaceProxy.fail(func(_ http.ResponseWriter, r *http.Request) bool {
			if strings.Contains(r.URL.Path, "/events.k8s.io/") && r.URL.Query().Has("watch") {
				found.Store(true)
			}
			return false
		})
		env.setSpec(`adopt: true`) // Changing the spec makes the agent look for objects to prune again.
		eventually(t, func(c *assert.CollectT) { assert.True(c, found.Load()) })
		env.awaitHeartbeats(3)
		upstream, _ := env.writes()
		assert.Empty(t, deletes(upstream))
	})
}
