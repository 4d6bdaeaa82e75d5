package edge

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestUpkeep(t *testing.T) {
	t.Parallel()
	s := openSite(t, "upkeep", `downSyncedResources: [
		{kind: ConfigMap, namespace: $site, name: "*"}, {kind: Service, namespace: $site, name: "*"},
		{kind: ServiceAccount, namespace: $site, name: "*"}, {group: batch, kind: Job, namespace: $site, name: "*"}]`)

	t.Run("drift is repaired, and what the edge adds stays", func(t *testing.T) {
		s, settings := s.in(t), s.configMap("settings")
		s.hub.create(settings, `metadata: {labels: {app: till}}, data: {mode: live, old: "1"}`)
		s.edge.await(settings)
		s.edge.patch(settings, `metadata: {labels: {app: null, local: "1"}}, data: {mode: test, local: "1"}`)
		s.edge.awaitField(settings, "data", "map[local:1 mode:live old:1]")
		s.edge.awaitField(settings, "metadata.labels.app", "till")
		s.hub.patch(settings, `data: {old: null}`)
		assert.Equal(t, "1", s.edge.awaitField(settings, "data", "map[local:1 mode:live]").GetLabels()["local"])
		s.edge.remove(settings)
		s.edge.awaitField(settings, "data", "map[mode:live]")
	})

	t.Run("a change keeps what the edge has allocated", func(t *testing.T) {
		s, service := s.in(t), s.ref("v1", "Service", "till")
		s.hub.create(service, `spec: {type: NodePort, ports: [{port: 80}]}`)
		before := s.edge.await(service)
		s.hub.patch(service, `spec: {selector: {app: till}}`)
		after := s.edge.awaitField(service, "spec.selector.app", "till")
		for _, path := range []string{"metadata.uid", "spec.clusterIP", "spec.ports"} {
			assert.Equal(t, field(before, path), field(after, path))
		}
	})

	t.Run("pull secrets that are added on the edge stay", func(t *testing.T) {
		s, account := s.in(t), s.ref("v1", "ServiceAccount", "till")
		s.hub.create(account, `imagePullSecrets: [{name: old}]`)
		s.edge.await(account)
		s.edge.patch(account, `imagePullSecrets: [{name: old}, {name: local}]`)
		s.hub.patch(account, `imagePullSecrets: [{name: new}]`)
		s.edge.awaitField(account, "imagePullSecrets", "[map[name:new] map[name:local]]")
	})

	t.Run("a create-once object is left alone", func(t *testing.T) {
		s, seed := s.in(t), s.configMap("seed")
		s.hub.create(seed, `metadata: {annotations: {edge.kubestellar.io/downsync-overwrite: "false"}}, data: {by: hub}`)
		s.edge.awaitField(seed, "data.by", "hub")
		s.assertQuiet(func() {
			s.edge.patch(seed, `data: {by: edge}`)
			s.hub.patch(seed, `data: {more: hub}`)
		})
		assert.Equal(t, "map[by:edge]", field(s.edge.get(seed), "data"))
	})

	t.Run("what is made anew upstream, unseen, is made anew on the edge", func(t *testing.T) {
		const work = `spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}`
		s, frozen, hook := s.in(t), s.configMap("frozen"), s.ref("batch/v1", "Job", "hook")
		s.hub.create(frozen, `immutable: true, data: {edition: "1"}`)
		s.hub.create(hook, work)
		first := s.edge.await(frozen, hook)

		s.configure(`suspend: true`)
		s.awaitReason(v1alpha1.ReasonSuspended)
		s.hub.remove(frozen, hook)
		s.hub.create(frozen, `immutable: true, data: {edition: "2"}`)
		s.hub.create(hook, work)
		s.awaitHeartbeats(1)
		assert.Equal(t, "1", field(s.edge.get(frozen), "data.edition"))

		s.configure(`suspend: false`)
		s.edge.awaitField(frozen, "data.edition", "2")
		eventually(t, func(c *assert.CollectT) {
			second, err := s.edge.find(hook)
			require.NoError(c, err)
			assert.NotEqual(c, first.GetUID(), second.GetUID())
		})
	})
}

func TestANamesakeOnTheEdge(t *testing.T) {
	t.Parallel()
	s := newSite(t, "namesake", shop)
	taken, unlisted := s.configMap("taken"), s.configMap("unlisted")
	s.edge.create(namespace(s.name), ``)
	s.edge.create(taken, `data: {by: edge, local: "1"}`)
	s.edge.create(unlisted, ``)
	theirs := s.edge.get(taken)
	s.configure(allConfigMaps)
	s.connect()

	t.Run("is a conflict, and is neither changed nor pruned", func(t *testing.T) {
		s := s.in(t)
		s.hub.create(taken, `data: {by: hub}`)
		assert.Contains(t, s.awaitProblem("taken", v1alpha1.ReasonConflict).Message, "spec.adopt")
		s.hub.remove(taken)
		s.awaitReady()
		assert.Equal(t, theirs, s.edge.get(taken))
	})

	t.Run("is taken over in place with adopt", func(t *testing.T) {
		s := s.in(t)
		s.hub.create(taken, `data: {by: hub}`)
		s.configure(`adopt: true`)
		assert.Equal(t, theirs.GetUID(), s.edge.awaitField(taken, "data", "map[by:hub local:1]").GetUID())
		s.hub.remove(taken)
		s.edge.awaitGone(taken)
		s.edge.get(unlisted)
	})
}
