package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/process"
)

func testRemoteSevenCopies(t *testing.T, env fleetEnv) {
	const targets = `{namespaces: {matchLabels: {name: test}}, clusters: {names: [in-cluster, %[1]s]}}, {clusters: {names: [%[1]s]}}`
	var sources []*corev1.Secret
	for _, clusters := range []string{"dev,stg,prod", "cent,dev,stg,prod"} {
		plain := env.createSource("default", nil)
		env.createRuleFor(plain, targets, clusters)
		sources = append(sources, plain, env.createSource("default", kubedAnnotations("name=test", clusters)))
	}

	check := func() {
		env.awaitReplicationSyncIn("cent", "dev", "stg", "prod")
		for _, source := range sources {
			env.awaitCopies(source, "cent/test", "dev/default", "dev/test", "stg/default", "stg/test", "prod/default", "prod/test")
			env.assertUnchanged(source)
		}
		env.eventually(func(c *assert.CollectT) {
			writes := env.requests(c).For("secrets").Writes()
			for _, source := range sources {
				own := writes.Where(func(r testbed.Request) bool { return r.Name == source.Name })
				assert.Empty(c, own.Where(func(r testbed.Request) bool { return r.Verb != "create" }))
				assert.Len(c, own.Where(func(r testbed.Request) bool { return r.Code == http.StatusCreated }), 7)
			}
		})
	}
	check()
	require.NoError(t, env.operator.Restart(t.Context()))
	check()

	for _, plain := range []*corev1.Secret{sources[0], sources[2]} {
		env.eventually(func(c *assert.CollectT) {
			var rule v1alpha1.ReplicationConfig
			require.NoError(c, env.hub.Client.Get(t.Context(), client.ObjectKeyFromObject(plain), &rule))
			assert.Equal(c, []int32{7, 7}, []int32{rule.Status.Wanted, rule.Status.Replicated}, "%+v", rule.Status)
		})
	}
}

func testRemoteWatchedOnDemand(t *testing.T, env fleetEnv) {
	dev := env.clusters["dev"]
	requests, err := dev.RequestsBy(testbed.TokenUser)
	require.NoError(t, err)
	assert.Empty(t, requests.Where(func(r testbed.Request) bool { return r.Verb == "watch" }))
	idle := countOpenWatches(t, t, dev)

	source := env.createSource(env.ns, nil)
	rule := env.createRuleFor(source, `{namespace: test, clusters: {names: [dev]}}`)
	env.awaitCopies(source, "dev/test")
	env.eventually(func(c *assert.CollectT) { assert.Greater(c, countOpenWatches(t, c, dev), idle) })

	env.delete(rule)
	env.awaitCopies(source)
	env.eventually(func(c *assert.CollectT) { assert.Equal(c, idle, countOpenWatches(t, c, dev)) })
}

// countOpenWatches asks an API server how many watches of Secrets and namespaces it serves.
func countOpenWatches(t *testing.T, c require.TestingT, cluster *testbed.Cluster) (open int) {
	admin, err := rest.HTTPClientFor(cluster.Config)
	require.NoError(c, err)
	metrics, err := process.Get(t.Context(), admin, cluster.Server()+"/metrics")
	require.NoError(c, err)
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, "apiserver_longrunning_requests{") &&
			(strings.Contains(line, `resource="secrets"`) || strings.Contains(line, `resource="namespaces"`)) {
			count, err := strconv.Atoi(strings.Fields(line)[1])
			require.NoError(c, err)
			open += count
		}
	}
	return open
}

func testRemoteSync(t *testing.T, f *testFleet) {
	f.run(t, "an edited or deleted copy is repaired", func(t *testing.T, env fleetEnv) {
		source, dev := env.createSource(env.ns, nil), env.in("dev")
		env.createRuleFor(source, `{namespace: test, clusters: {names: [dev]}}`)
		copied := dev.awaitValue("test", source.Name, "1")

		dev.patch(copied, `{stringData: {v: edited}, metadata: {labels: {theirs: kept}}}`)
		repaired := dev.awaitValue("test", source.Name, "1")
		assert.Equal(t, copied.UID, repaired.UID)
		assert.Equal(t, "kept", repaired.Labels["theirs"])

		dev.delete(repaired)
		assert.NotEqual(t, copied.UID, dev.awaitValue("test", source.Name, "1").UID)

		env.setData(source, map[string]string{"v": "2"})
		env.awaitCopies(source, "dev/test")
	})

	f.run(t, "the selector is matched against each cluster's namespaces as they are created and relabelled", func(_ *testing.T, env fleetEnv) {
		team := uniqueName("team")
		source := env.createSource(env.ns, nil)
		env.createRuleFor(source, `{namespaces: {matchLabels: {team: %s}}, clusters: {names: [dev, stg]}}`, team)

		inDev, inStg := newNamespace(team, map[string]string{"team": team}), newNamespace(team, nil)
		env.in("dev").create(inDev)
		env.in("stg").create(inStg)
		env.awaitCopies(source, "dev/"+team)

		env.in("stg").patch(inStg, `metadata: {labels: {team: %s}}`, team)
		env.in("dev").patch(inDev, `metadata: {labels: {team: null}}`)
		env.awaitCopies(source, "stg/"+team)
	})

	f.run(t, "a narrowed rule prunes", func(_ *testing.T, env fleetEnv) {
		source := env.createSource(env.ns, nil)
		rule := env.createRuleFor(source, `{namespaces: {names: [default, test]}, clusters: {names: [dev, stg]}}`)
		env.awaitCopies(source, "dev/default", "dev/test", "stg/default", "stg/test")

		env.patch(rule, `spec: {targets: [{namespace: test, clusters: {names: [dev]}}]}`)
		env.awaitCopies(source, "dev/test")
	})

	f.run(t, "a removed annotation prunes", func(_ *testing.T, env fleetEnv) {
		source := env.createSource("default", kubedAnnotations("name=test", "dev"))
		env.awaitCopies(source, "cent/test", "dev/default", "dev/test")

		env.patch(source, `metadata: {annotations: {kubed.appscode.com/sync: null}}`)
		env.awaitCopies(source, "dev/default")
		env.patch(source, `metadata: {annotations: null}`)
		env.awaitCopies(source)
	})

	f.run(t, "an unmanaged object of the same name is left alone, and the copy is made once it has gone", func(_ *testing.T, env fleetEnv) {
		source := env.createSource(env.ns, nil)
		foreign := newSecret("test", source.Name, map[string]string{"v": "theirs"})
		env.in("dev").create(foreign)
		rule := env.createRuleFor(source, `{namespace: test, clusters: {names: [dev, stg]}}`)
		env.awaitPhases(rule, map[string]v1alpha1.Reason{"dev/test": v1alpha1.ReasonConflict, "stg/test": v1alpha1.ReasonReplicated})
		env.in("dev").assertUnchanged(foreign)

		env.in("dev").delete(foreign)
		env.awaitCopies(source, "dev/test", "stg/test")
	})

	f.run(t, "kubed's copy in another cluster is adopted", func(t *testing.T, env fleetEnv) {
		source := env.createSource("default", nil)
		old := copyMadeByTool("kubed", source, "default")
		env.in("dev").create(old)
		env.patch(source, `metadata: {annotations: {kubed.appscode.com/sync-contexts: dev}}`)

		adopted := env.in("dev").awaitSecret("default", source.Name, assertIsCopy)
		assert.Equal(t, old.UID, adopted.UID)
		assert.Equal(t, old.Data, adopted.Data)
	})

	f.run(t, "replicateTo keeps a cluster Secret in another cluster", func(t *testing.T, env fleetEnv) {
		dev := env.in("dev")
		r := env.register(`{replicateTo: [{namespace: %s, createNamespace: true, clusters: {names: [dev]}}], deletion: {gracePeriod: 0s}}`, env.argocdNS)
		copied := dev.awaitSecret(env.argocdNS, r.output.Name)
		assert.Equal(t, r.output.Data, copied.Data)
		assert.Equal(t, "cluster", copied.Labels[secretTypeLabel])

		rotated := r.cluster.withNewToken()
		env.setKubeconfig(r.source, rotated.String())
		dev.awaitSecret(env.argocdNS, copied.Name, func(c *assert.CollectT, secret *corev1.Secret) {
			assert.Equal(c, rotated.Token, bearerToken(c, secret))
		})
		env.delete(r.source)
		dev.awaitGone(copied)
	})

	f.run(t, "a labelled Deployment restarts once for a change of data, and for nothing else", func(t *testing.T, env fleetEnv) {
		source, dev := env.createSource(env.ns, nil), env.in("dev")
		manifest := env.manifest("apps/v1", "Deployment", client.ObjectKey{Namespace: "test", Name: source.Name}, `
			selector: {matchLabels: {app: web}}
			template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web, envFrom: [{secretRef: {name: `+source.Name+`}}]}]}}`)
		manifest.SetLabels(map[string]string{v1alpha1.LabelRestartOnChange: "true"})
		dev.create(manifest)
		restarts := func(c require.TestingT) int64 {
			var deployment appsv1.Deployment
			require.NoError(c, dev.hub.Client.Get(t.Context(), client.ObjectKeyFromObject(manifest), &deployment))
			return deployment.Generation - 1
		}

		env.createRuleFor(source, `{namespace: test, clusters: {names: [dev]}}`)
		dev.awaitSecret("test", source.Name)
		env.patch(source, `metadata: {labels: {tier: web}}`)
		dev.awaitSecret("test", source.Name, func(c *assert.CollectT, secret *corev1.Secret) { assert.Contains(c, secret.Labels, "tier") })
		env.awaitReplicationSyncIn("dev")
		assert.Zero(t, restarts(t))

		env.setData(source, map[string]string{"v": "2"})
		env.eventually(func(c *assert.CollectT) { assert.Positive(c, restarts(c)) })
		env.awaitReplicationSyncIn("dev")
		assert.EqualValues(t, 1, restarts(t))
	})
}
