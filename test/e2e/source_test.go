package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestSourceSelection(t *testing.T) {
	t.Parallel()

	run(t, "by default only the synchronizer's own namespace is read", func(t *testing.T, env *testEnv) {
		env.create(kubeconfigSecret(env.createNamespace("other"), "outside", fakeCluster()))
		inside := env.createKubeconfigSecret("inside", fakeCluster())

		env.awaitClusterStatus(env.createSynchronizer(``), inside, v1alpha1.ReasonRegistered)
		assert.Equal(t, []string{"cluster-inside"}, env.outputNames())
	})

	run(t, "with no sources it is ready, and says where it looked", func(t *testing.T, env *testEnv) {
		env.create(newSecret(env.ns, "database", map[string]string{"endpoint": "127.0.0.1", "username": "app", "password": secretValue()}))
		sync := env.createSynchronizer(``)

		assert.Contains(t, env.awaitReady(sync).Message, env.ns)
		assert.Empty(t, sync.Status.Clusters)
	})

	run(t, "namespaces named exactly replace its own, and may come later", func(t *testing.T, env *testEnv) {
		later := uniqueName("later")
		env.createKubeconfigSecret("own", fakeCluster())
		sync := env.createSynchronizer(`source: {namespaces: {names: [%s]}}`, later)
		env.awaitReady(sync)

		env.create(newNamespace(later, nil))
		source := kubeconfigSecret(later, "demo", fakeCluster())
		env.create(source)

		env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)
		assert.Equal(t, []string{"cluster-demo"}, env.outputNames())
	})

	run(t, "a namespace is read for as long as it has the label", func(t *testing.T, env *testEnv) {
		team := newNamespace(uniqueName("team"), nil)
		env.create(team, kubeconfigSecret(team.Name, "demo", fakeCluster()))
		sync := env.createSynchronizer(`{source: {tenants: false, namespaces: {matchLabels: {for: %s}}}, deletion: {gracePeriod: 0s}}`, env.ns)
		env.awaitReady(sync)
		assert.Empty(t, env.outputNames())

		env.patch(team, `metadata: {labels: {for: %s}}`, env.ns)
		output := env.awaitClusterSecret("demo")

		env.patch(team, `metadata: {labels: {for: null}}`)
		env.awaitGone(output)
	})

	run(t, "every part of the secrets selector must hold, and a pattern matches the whole name", func(t *testing.T, env *testEnv) {
		for name, labels := range map[string]map[string]string{
			"prod-a":          {"argo": "yes"},
			"prod-old":        {"argo": "yes"},
			"preprod-a":       {"argo": "yes"},
			"prod-unlabelled": nil,
			"prod-paused":     {"argo": "yes", "paused": "true"},
		} {
			source := kubeconfigSecret(env.ns, name, fakeCluster())
			source.Labels = labels
			env.create(source)
		}
		sync := env.createSynchronizer(`source: {secrets: {names: ["prod-.*"], exclude: [".*-old"], matchLabels: {argo: "yes"},
			matchExpressions: [{key: paused, operator: DoesNotExist}]}}`)

		env.awaitRegistered(sync, 1)
		assert.Equal(t, []string{"cluster-prod-a"}, env.outputNames())
	})

	run(t, "types limits the sources", func(t *testing.T, env *testEnv) {
		typed := kubeconfigSecret(env.ns, "typed", fakeCluster())
		typed.Type = crossplaneSecretType
		env.create(typed)
		env.createKubeconfigSecret("opaque", fakeCluster())

		env.awaitRegistered(env.createSynchronizer(`source: {types: [%s]}`, crossplaneSecretType), 1)
		assert.Equal(t, []string{"cluster-typed"}, env.outputNames())
	})

	run(t, "key picks one of several kubeconfigs", func(t *testing.T, env *testEnv) {
		internal := fakeCluster()
		env.create(newSecret(env.ns, "demo", map[string]string{"kubeconfig": fakeCluster().String(), "internal": internal.String()}))
		env.createSynchronizer(`source: {key: internal}`)

		assert.Equal(t, internal.Server, string(env.awaitClusterSecret("demo").Data["server"]))
	})

	run(t, "the current context is taken, not the first", func(t *testing.T, env *testEnv) {
		current := fakeCluster()
		env.create(newSecret(env.ns, "demo", map[string]string{
			"kubeconfig": withContexts("b", map[string]kubeconfig{"a": fakeCluster(), "b": current, "c": fakeCluster()}),
		}))
		env.createSynchronizer(``)

		assert.Equal(t, current.Server, string(env.awaitToken("demo", current.Token).Data["server"]))
	})

	run(t, "contexts gives one cluster for each match, and follows the kubeconfig", func(t *testing.T, env *testEnv) {
		contexts := map[string]kubeconfig{"prod-east": fakeCluster(), "prod-west": fakeCluster(), "dev": fakeCluster()}
		source := newSecret(env.ns, "all", map[string]string{"kubeconfig": withContexts("dev", contexts)})
		env.create(source)
		sync := env.createSynchronizer(`{source: {contexts: ["prod-.*"]}, deletion: {gracePeriod: 0s}}`)

		env.awaitRegistered(sync, 2)
		east := env.awaitToken("prod-east", contexts["prod-east"].Token)
		west := env.awaitToken("prod-west", contexts["prod-west"].Token)
		assert.Len(t, env.outputNames(), 2)

		delete(contexts, "prod-west")
		env.setKubeconfig(source, withContexts("dev", contexts))
		env.awaitGone(west)
		env.assertUnchanged(east)
	})
}
