package edge

import (
	"strings"
	"testing"
)

func TestAStatusTravelsWithoutASubresource(t *testing.T) {
	t.Parallel()
	s := newSite(t, "plain", shop)
	s.hub.apply(strings.Replace(crd("Till", "tills.plain.test", "v1"), "subresources: {status: {}}", "", 1))
	s.configure(`upSyncedResources: [{group: plain.test, kind: Till, namespace: $site, name: "*"}],
		downSyncedResources: [{group: plain.test, kind: Till, namespace: $site, name: "*"},
			{group: apiextensions.k8s.io, kind: CustomResourceDefinition, name: tills.plain.test}]`)
	s.connect("--whole-mailbox")
	down, up := s.ref("plain.test/v1", "Till", "down"), s.ref("plain.test/v1", "Till", "up")
	s.hub.create(namespace(s.name), ``)
	s.hub.create(down, `spec: {open: true}`)
	s.edge.await(down)
	s.edge.create(up, `status: {sales: 1, idle: true}`)
	s.hub.awaitField(up, "status.sales", "1")

	// Here each write of a status is a new generation, which must not call for another.
	s.edge.patch(down, `status: {sales: 2, observedGeneration: 2}`)
	s.edge.patch(up, `status: {sales: 3, idle: null}`)
	s.hub.awaitField(down, "status.sales", "2")
	s.hub.awaitField(up, "status", "map[sales:3]")
	s.awaitCounts(2, 1)
	s.assertQuiet(func() {})
}
