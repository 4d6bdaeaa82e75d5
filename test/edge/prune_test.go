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
			{kind: Namespace, name: $name-data $prune}, {kind: PersistentVolumeClaim, namespace: $name, name: "*" $prune},
			{group: apiextensions.k8s.io, kind: CustomResourceDefinition, name: tills.$name.test $prune},
			{kind: Secret, namespace: $name, name: "*"}, {kind: ConfigMap, namespace: $name, name: pinned, prune: false},
			{kind: ConfigMap, namespace: $name, matchLabels: {tier: edge}}]`
		labelled = `metadata: {labels: {tier: edge}}`
	)
	type objects struct {
		stateful                 []ref
		secret, pinned, selected ref
	}
	open := func(t *testing.T, name, prune string) (*edgeEnv, objects) {
		env := newSyncedEnv(t, name, strings.ReplaceAll(spec, "$prune", prune))
		claim, tills := env.ref("v1", "PersistentVolumeClaim", "data"), "tills."+name+".test"
		k := objects{[]ref{namespace(name + "-data"), crdRef(tills), claim}, env.ref("v1", "Secret", "key"), env.configMap("pinned"), env.configMap("selected")}
		env.hub.create(k.stateful[0], ``)
		env.hub.apply(crdManifest("Till", tills, "v1"))
		env.hub.create(claim, `spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`)
		env.hub.patch(claim, `metadata: {finalizers: null}`) // No controller in this cluster would remove it.
		env.hub.create(k.secret, ``)
		env.hub.create(k.pinned, labelled)
		env.hub.create(k.selected, labelled)
		env.awaitCounts(6, 0)
		return env, k
	}
	assertKept := func(env *edgeEnv, refs ...ref) {
		env.awaitHeartbeats(2)
		for _, r := range refs {
			assert.Nil(env.t, env.edge.get(r).GetDeletionTimestamp(), r)
		}
	}

	t.Run("Namespaces, CRDs and PVCs are kept when their source is deleted, unless the entry sets prune", func(t *testing.T) {
		t.Parallel()
		env, k := open(t, "sources", "")
		env.hub.delete(append(k.stateful, k.secret, k.pinned)...)
		env.hub.patch(k.selected, `metadata: {labels: {tier: hub}}`)
		env.edge.awaitGone(k.secret, k.selected)
		env.awaitCounts(0, 0)
		assertKept(env, append(k.stateful, k.pinned)...)

		env.setSpec(strings.ReplaceAll(spec, "$prune", ", prune: true"))
		env.edge.awaitDeleted(k.stateful...)
		assertKept(env, k.pinned)
	})

	t.Run("Namespaces, CRDs and PVCs are kept when their entry is removed, and everything when the config is deleted", func(t *testing.T) {
		t.Parallel()
		env, k := open(t, "entries", "")
		env.hub.delete(env.config())
		eventually(t, func(c *assert.CollectT) { assert.Contains(c, env.agent().Logs(), "everything stays as it is") })
		env.edge.get(k.secret)
		env.edge.get(k.selected)

		env.register()
		env.awaitReady()
		env.awaitHeartbeats(4)
		assertKept(env, k.secret, k.selected)

		env.setSpec(`downSyncedResources: [{kind: ConfigMap, namespace: $name, name: other}]`)
		env.edge.awaitGone(k.secret, k.selected)
		assertKept(env, append(k.stateful, k.pinned)...)
	})

	t.Run("prune applies to an entry that was removed while the agent was down", func(t *testing.T) {
		t.Parallel()
		env, k := open(t, "pruned", ", prune: true")
		env.agent().Kill()
		env.setSpec(`downSyncedResources: []`)
		env.startAgent()
		env.edge.awaitDeleted(append(k.stateful, k.secret, k.selected)...)
		assertKept(env, k.pinned)
	})
}

func TestObjectMovedBetweenEntriesIsNotPruned(t *testing.T) {
	t.Parallel()
	env, hubProxy := newEnv(t, "moving", sharedEdge), newProxy(t, hub, "")
	env.userKubeconfig = hubProxy.kubeconfigThroughProxy(env.userKubeconfig)
	moving, dropped := env.configMap("moving"), env.configMap("dropped")

	// The second entry's initial list succeeds, but its watch then delivers no events.
	hubProxy.fail(func(w http.ResponseWriter, r *http.Request) bool {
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
	env.setSpec(`downSyncedResources: [{kind: ConfigMap, namespace: $name, matchLabels: {ring: canary}}, {kind: ConfigMap, namespace: $name, matchLabels: {ring: stable}}]`)
	env.connect()
	env.hub.create(moving, `metadata: {labels: {ring: canary}}`)
	env.hub.create(dropped, `metadata: {labels: {ring: canary}}`)
	env.awaitCounts(2, 0)
	before := env.edge.get(moving)

	env.hub.patch(moving, `metadata: {labels: {ring: stable}}`)
	env.hub.delete(dropped)
	env.edge.awaitGone(dropped)
	env.awaitHeartbeats(1)
	hubProxy.restore()
	hubProxy.server.CloseClientConnections()
	assert.Equal(t, before.GetUID(), env.edge.awaitField(moving, "metadata.labels.ring", "stable").GetUID())
}
