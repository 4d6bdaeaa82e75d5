package edge

import (
	"strings"
	"testing"
)

func TestStatusSyncWithoutSubresource(t *testing.T) {
	t.Parallel()
	env := newEnv(t, "plain", sharedEdge)
	env.hub.apply(strings.Replace(crdManifest("Till", "tills.plain.test", "v1"), "subresources: {status: {}}", "", 1))
	env.setSpec(`upSyncedResources: [{group: plain.test, kind: Till, namespace: $name, name: "*"}],
		downSyncedResources: [{group: plain.test, kind: Till, namespace: $name, name: "*"},
			{group: apiextensions.k8s.io, kind: CustomResourceDefinition, name: tills.plain.test}]`)
	env.connect("--whole-mailbox")
	down, up := env.ref("plain.test/v1", "Till", "down"), env.ref("plain.test/v1", "Till", "up")
	env.hub.create(namespace(env.name), ``)
	env.hub.create(down, `spec: {open: true}`)
	env.edge.await(down)
	env.edge.create(up, `status: {sales: 1, idle: true}`)
	env.hub.awaitField(up, "status.sales", "1")

	// Without the subresource each status write increments the generation, which must not trigger another write.
	env.edge.patch(down, `status: {sales: 2, observedGeneration: 2}`)
	env.edge.patch(up, `status: {sales: 3, idle: null}`)
	env.hub.awaitField(down, "status.sales", "2")
	env.hub.awaitField(up, "status", "map[sales:3]")
	env.awaitCounts(2, 1)
	env.assertNoWrites(func() {})
}
