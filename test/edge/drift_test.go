package edge

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestUpdatesAndDrift(t *testing.T) {
	t.Parallel()
	env := newSyncedEnv(t, "upkeep", `downSyncedResources: [
		{kind: ConfigMap, namespace: $name, name: "*"}, {kind: Service, namespace: $name, name: "*"},
		{kind: ServiceAccount, namespace: $name, name: "*"}, {group: batch, kind: Job, namespace: $name, name: "*"}]`)

	t.Run("drift is repaired, and fields added on the edge are kept", func(t *testing.T) {
		env, settings := env.forSubtest(t), env.configMap("settings")
		env.hub.create(settings, `metadata: {labels: {app: till}}, data: {mode: live, old: "1"}`)
		env.edge.await(settings)
		env.edge.patch(settings, `metadata: {labels: {app: null, local: "1"}}, data: {mode: test, local: "1"}`)
		env.edge.awaitField(settings, "data", "map[local:1 mode:live old:1]")
		env.edge.awaitField(settings, "metadata.labels.app", "till")
		env.hub.patch(settings, `data: {old: null}`)
		assert.Equal(t, "1", env.edge.awaitField(settings, "data", "map[local:1 mode:live]").GetLabels()["local"])
		env.edge.delete(settings)
		env.edge.awaitField(settings, "data", "map[mode:live]")
	})

	t.Run("an update keeps a Service's cluster IP and node ports", func(t *testing.T) {
		env, service := env.forSubtest(t), env.ref("v1", "Service", "till")
		env.hub.create(service, `spec: {type: NodePort, ports: [{port: 80}]}`)
		before := env.edge.await(service)
		env.hub.patch(service, `spec: {selector: {app: till}}`)
		after := env.edge.awaitField(service, "spec.selector.app", "till")
		for _, path := range []string{"metadata.uid", "spec.clusterIP", "spec.ports"} {
			assert.Equal(t, field(before, path), field(after, path))
		}
	})

	t.Run("pull secrets that are added on the edge stay", func(t *testing.T) {
		env, account := env.forSubtest(t), env.ref("v1", "ServiceAccount", "till")
		env.hub.create(account, `imagePullSecrets: [{name: old}]`)
		env.edge.await(account)
		env.edge.patch(account, `imagePullSecrets: [{name: old}, {name: local}]`)
		env.hub.patch(account, `imagePullSecrets: [{name: new}]`)
		env.edge.awaitField(account, "imagePullSecrets", "[map[name:new] map[name:local]]")
	})

	t.Run("a create-once object is left alone", func(t *testing.T) {
		env, seed := env.forSubtest(t), env.configMap("seed")
		env.hub.create(seed, `metadata: {annotations: {edge.kubestellar.io/downsync-overwrite: "false"}}, data: {by: hub}`)
		env.edge.awaitField(seed, "data.by", "hub")
		env.assertNoWrites(func() {
			env.edge.patch(seed, `data: {by: edge}`)
			env.hub.patch(seed, `data: {more: hub}`)
		})
		assert.Equal(t, "map[by:edge]", field(env.edge.get(seed), "data"))
	})

	t.Run("objects recreated upstream while the sync is suspended are recreated on the edge", func(t *testing.T) {
		const work = `spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}`
		env, frozen, hook := env.forSubtest(t), env.configMap("frozen"), env.ref("batch/v1", "Job", "hook")
		env.hub.create(frozen, `immutable: true, data: {edition: "1"}`)
		env.hub.create(hook, work)
		first := env.edge.await(frozen, hook)

		env.setSpec(`suspend: true`)
		env.awaitReason(v1alpha1.ReasonSuspended)
		env.hub.delete(frozen, hook)
		env.hub.create(frozen, `immutable: true, data: {edition: "2"}`)
		env.hub.create(hook, work)
		env.awaitHeartbeats(1)
		assert.Equal(t, "1", field(env.edge.get(frozen), "data.edition"))

		env.setSpec(`suspend: false`)
		env.edge.awaitField(frozen, "data.edition", "2")
		eventually(t, func(c *assert.CollectT) {
			second, err := env.edge.find(hook)
			require.NoError(c, err)
			assert.NotEqual(c, first.GetUID(), second.GetUID())
		})
	})
}

func TestNameConflictOnEdge(t *testing.T) {
	t.Parallel()
	env := newEnv(t, "samename", sharedEdge)
	taken, unlisted := env.configMap("taken"), env.configMap("unlisted")
	env.edge.create(namespace(env.name), ``)
	env.edge.create(taken, `data: {by: edge, local: "1"}`)
	env.edge.create(unlisted, ``)
	theirs := env.edge.get(taken)
	env.setSpec(allConfigMaps)
	env.connect()

	t.Run("is a conflict, and is neither changed nor pruned", func(t *testing.T) {
		env := env.forSubtest(t)
		env.hub.create(taken, `data: {by: hub}`)
		env.awaitProblem("taken", v1alpha1.ReasonConflict, "spec.adopt")
		env.hub.delete(taken)
		env.awaitReady()
		assert.Equal(t, theirs, env.edge.get(taken))
	})

	t.Run("is adopted in place with spec.adopt", func(t *testing.T) {
		env := env.forSubtest(t)
		env.hub.create(taken, `data: {by: hub}`)
		env.setSpec(`adopt: true`)
		assert.Equal(t, theirs.GetUID(), env.edge.awaitField(taken, "data", "map[by:hub local:1]").GetUID())
		env.hub.delete(taken)
		env.edge.awaitGone(taken)
		env.edge.get(unlisted)
	})
}
