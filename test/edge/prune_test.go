package edge

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPruning(t *testing.T) {
	t.Parallel()
	const (
		spec = `downSyncedResources: [
			{kind: Namespace, name: $site-data $prune}, {kind: PersistentVolumeClaim, namespace: $site, name: "*" $prune},
			{group: apiextensions.k8s.io, kind: CustomResourceDefinition, name: tills.$site.test $prune},
			{kind: Secret, namespace: $site, name: "*"}, {kind: ConfigMap, namespace: $site, name: pinned, prune: false},
			{kind: ConfigMap, namespace: $site, matchLabels: {tier: edge}}]`
		labelled = `metadata: {labels: {tier: edge}}`
	)
	type stock struct {
		precious                 []ref
		secret, pinned, selected ref
	}
	open := func(t *testing.T, name, prune string) (*site, stock) {
		s := openSite(t, name, strings.ReplaceAll(spec, "$prune", prune))
		claim, tills := s.ref("v1", "PersistentVolumeClaim", "data"), "tills."+name+".test"
		k := stock{[]ref{namespace(name + "-data"), definition(tills), claim}, s.ref("v1", "Secret", "key"), s.configMap("pinned"), s.configMap("selected")}
		s.hub.create(k.precious[0], ``)
		s.hub.apply(crd("Till", tills, "v1"))
		s.hub.create(claim, `spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`)
		s.hub.patch(claim, `metadata: {finalizers: null}`) // No controller here would take it off.
		s.hub.create(k.secret, ``)
		s.hub.create(k.pinned, labelled)
		s.hub.create(k.selected, labelled)
		s.awaitCounts(6, 0)
		return s, k
	}
	assertKept := func(s *site, refs ...ref) {
		s.awaitHeartbeats(2)
		for _, r := range refs {
			assert.Nil(s.t, s.edge.get(r).GetDeletionTimestamp(), r)
		}
	}

	t.Run("what holds data outlives its source, until the entry says prune", func(t *testing.T) {
		t.Parallel()
		s, k := open(t, "sources", "")
		s.hub.remove(append(k.precious, k.secret, k.pinned)...)
		s.hub.patch(k.selected, `metadata: {labels: {tier: hub}}`)
		s.edge.awaitGone(k.secret, k.selected)
		s.awaitCounts(0, 0)
		assertKept(s, append(k.precious, k.pinned)...)

		s.configure(strings.ReplaceAll(spec, "$prune", ", prune: true"))
		s.edge.awaitDeleted(k.precious...)
		assertKept(s, k.pinned)
	})

	t.Run("what holds data outlives its entry, and everything outlives the config", func(t *testing.T) {
		t.Parallel()
		s, k := open(t, "entries", "")
		s.hub.remove(s.config())
		eventually(t, func(c *assert.CollectT) { assert.Contains(c, s.agent().Logs(), "everything stays as it is") })
		s.edge.get(k.secret)
		s.edge.get(k.selected)

		s.register()
		s.awaitReady()
		s.awaitHeartbeats(4)
		assertKept(s, k.secret, k.selected)

		s.configure(`downSyncedResources: [{kind: ConfigMap, namespace: $site, name: other}]`)
		s.edge.awaitGone(k.secret, k.selected)
		assertKept(s, append(k.precious, k.pinned)...)
	})

	t.Run("an entry that said prune is obeyed after it has gone, while the agent was down", func(t *testing.T) {
		t.Parallel()
		s, k := open(t, "pruned", ", prune: true")
		s.agent().Kill()
		s.configure(`downSyncedResources: []`)
		s.startAgent()
		s.edge.awaitDeleted(append(k.precious, k.secret, k.selected)...)
		assertKept(s, k.pinned)
	})
}

func TestAnObjectThatMovesBetweenEntriesIsNotPruned(t *testing.T) {
	t.Parallel()
	s, link := newSite(t, "moving", shop), newProxy(t, hub, "")
	s.user = link.reroute(s.user)
	moving, dropped := s.configMap("moving"), s.configMap("dropped")

	// The second entry's watch is complete, and hears nothing more.
	link.fail(func(w http.ResponseWriter, r *http.Request) bool {
		query := r.URL.Query()
		switch {
		case query.Get("labelSelector") != "ring=stable" || !query.Has("watch"):
			return false
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusBadRequest)
		default:
			w.Header().Set("Content-Type", "application/json")
			assert.NoError(t, http.NewResponseController(w).Flush())
			<-r.Context().Done()
		}
		return true
	})
	s.configure(`downSyncedResources: [{kind: ConfigMap, namespace: $site, matchLabels: {ring: canary}}, {kind: ConfigMap, namespace: $site, matchLabels: {ring: stable}}]`)
	s.connect()
	s.hub.create(moving, `metadata: {labels: {ring: canary}}`)
	s.hub.create(dropped, `metadata: {labels: {ring: canary}}`)
	s.awaitCounts(2, 0)
	before := s.edge.get(moving)

	s.hub.patch(moving, `metadata: {labels: {ring: stable}}`)
	s.hub.remove(dropped)
	s.edge.awaitGone(dropped)
	s.awaitHeartbeats(1)
	link.mend()
	link.server.CloseClientConnections()
	assert.Equal(t, before.GetUID(), s.edge.awaitField(moving, "metadata.labels.ring", "stable").GetUID())
}
