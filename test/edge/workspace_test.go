package edge

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestAnUpstreamUnderAWorkspacePathWorks(t *testing.T) {
	t.Parallel()
	s := newSite(t, "workspace", shop)
	mailbox := newProxy(t, hub, "/clusters/root:edge:mb")
	s.user = mailbox.reroute(s.user)
	s.configure(`downSyncedResources: [{kind: ConfigMap, namespace: $site, name: orders}],
		upSyncedResources: [{kind: ConfigMap, namespace: $site, name: sales}, {kind: Event, namespace: $site, name: opened}]`)
	s.connect("--whole-mailbox")
	assert.Contains(t, string(s.upstreamKubeconfig()), mailbox.server.URL+"/clusters/root:edge:mb")

	s.hub.create(namespace(s.name), ``)
	s.hub.create(s.configMap("orders"), `data: {count: "1"}`)
	s.edge.awaitField(s.configMap("orders"), "data.count", "1")
	s.edge.create(s.configMap("sales"), `data: {count: "2"}`)
	sales := s.hub.awaitField(s.configMap("sales"), "data.count", "2")
	assert.Equal(t, s.name, sales.GetLabels()[v1alpha1.LabelEdge])

	t.Run("an object that the server shows as two kinds is not pruned as the other", func(t *testing.T) {
		s := s.in(t)
		opened := s.ref("v1", "Event", "opened")
		s.edge.create(opened, `involvedObject: {namespace: workspace}, reason: Opened`)
		s.hub.await(opened)
		var found atomic.Bool
		mailbox.fail(func(_ http.ResponseWriter, r *http.Request) bool {
			if strings.Contains(r.URL.Path, "/events.k8s.io/") && r.URL.Query().Has("watch") {
				found.Store(true)
			}
			return false
		})
		s.configure(`adopt: true`) // A new spec starts a new search for leftovers.
		eventually(t, func(c *assert.CollectT) { assert.True(c, found.Load()) })
		s.awaitHeartbeats(3)
		upstream, _ := s.writes()
		assert.Empty(t, deletes(upstream))
	})
}
