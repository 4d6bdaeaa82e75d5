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

func remoteSevenCopies(t *testing.T, s remoteScene) {
	const targets = `{namespaces: {matchLabels: {name: test}}, clusters: {names: [in-cluster, %[1]s]}}, {clusters: {names: [%[1]s]}}`
	var sources []*corev1.Secret
	for _, clusters := range []string{"dev,stg,prod", "cent,dev,stg,prod"} {
		plain := s.remoteSource("default", nil)
		s.remoteRule(plain, targets, clusters)
		sources = append(sources, plain, s.remoteSource("default", remoteKubed("name=test", clusters)))
	}

	check := func() {
		s.catchUpIn("cent", "dev", "stg", "prod")
		for _, source := range sources {
			s.awaitCopies(source, "cent/test", "dev/default", "dev/test", "stg/default", "stg/test", "prod/default", "prod/test")
			s.assertUntouched(source)
		}
		s.eventually(func(c *assert.CollectT) {
			writes := s.requests(c).For("secrets").Writes()
			for _, source := range sources {
				own := writes.Where(func(r testbed.Request) bool { return r.Name == source.Name })
				assert.Empty(c, own.Where(func(r testbed.Request) bool { return r.Verb != "create" }))
				assert.Len(c, own.Where(func(r testbed.Request) bool { return r.Code == http.StatusCreated }), 7)
			}
		})
	}
	check()
	require.NoError(t, s.operator.Restart(t.Context()))
	check()

	for _, plain := range []*corev1.Secret{sources[0], sources[2]} {
		s.eventually(func(c *assert.CollectT) {
			var rule v1alpha1.ReplicationConfig
			require.NoError(c, s.hub.Client.Get(t.Context(), client.ObjectKeyFromObject(plain), &rule))
			assert.Equal(c, []int32{7, 7}, []int32{rule.Status.Wanted, rule.Status.Replicated}, "%+v", rule.Status)
		})
	}
}

func remoteWatchedOnDemand(t *testing.T, s remoteScene) {
	dev := s.clusters["dev"]
	requests, err := dev.RequestsBy(testbed.TokenUser)
	require.NoError(t, err)
	assert.Empty(t, requests.Where(func(r testbed.Request) bool { return r.Verb == "watch" }))
	idle := remoteOpenWatches(t, t, dev)

	source := s.remoteSource(s.home, nil)
	rule := s.remoteRule(source, `{namespace: test, clusters: {names: [dev]}}`)
	s.awaitCopies(source, "dev/test")
	s.eventually(func(c *assert.CollectT) { assert.Greater(c, remoteOpenWatches(t, c, dev), idle) })

	s.delete(rule)
	s.awaitCopies(source)
	s.eventually(func(c *assert.CollectT) { assert.Equal(c, idle, remoteOpenWatches(t, c, dev)) })
}

// remoteOpenWatches asks an API server how many watches of Secrets and namespaces it serves.
func remoteOpenWatches(t *testing.T, c require.TestingT, cluster *testbed.Cluster) (open int) {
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

func remoteUpkeep(t *testing.T, f *remoteFleet) {
	f.run(t, "an edited or deleted copy is repaired", func(t *testing.T, s remoteScene) {
		source, dev := s.remoteSource(s.home, nil), s.in("dev")
		s.remoteRule(source, `{namespace: test, clusters: {names: [dev]}}`)
		copied := dev.remoteAwaitValue("test", source.Name, "1")

		dev.patch(copied, `{stringData: {v: edited}, metadata: {labels: {theirs: kept}}}`)
		repaired := dev.remoteAwaitValue("test", source.Name, "1")
		assert.Equal(t, copied.UID, repaired.UID)
		assert.Equal(t, "kept", repaired.Labels["theirs"])

		dev.delete(repaired)
		assert.NotEqual(t, copied.UID, dev.remoteAwaitValue("test", source.Name, "1").UID)

		s.setData(source, map[string]string{"v": "2"})
		s.awaitCopies(source, "dev/test")
	})

	f.run(t, "each cluster is judged by its own namespaces, as they come and are relabelled", func(_ *testing.T, s remoteScene) {
		team := uniqueName("team")
		source := s.remoteSource(s.home, nil)
		s.remoteRule(source, `{namespaces: {matchLabels: {team: %s}}, clusters: {names: [dev, stg]}}`, team)

		inDev, inStg := newNamespace(team, map[string]string{"team": team}), newNamespace(team, nil)
		s.in("dev").create(inDev)
		s.in("stg").create(inStg)
		s.awaitCopies(source, "dev/"+team)

		s.in("stg").patch(inStg, `metadata: {labels: {team: %s}}`, team)
		s.in("dev").patch(inDev, `metadata: {labels: {team: null}}`)
		s.awaitCopies(source, "stg/"+team)
	})

	f.run(t, "a narrowed rule prunes", func(_ *testing.T, s remoteScene) {
		source := s.remoteSource(s.home, nil)
		rule := s.remoteRule(source, `{namespaces: {names: [default, test]}, clusters: {names: [dev, stg]}}`)
		s.awaitCopies(source, "dev/default", "dev/test", "stg/default", "stg/test")

		s.patch(rule, `spec: {targets: [{namespace: test, clusters: {names: [dev]}}]}`)
		s.awaitCopies(source, "dev/test")
	})

	f.run(t, "a removed annotation prunes", func(_ *testing.T, s remoteScene) {
		source := s.remoteSource("default", remoteKubed("name=test", "dev"))
		s.awaitCopies(source, "cent/test", "dev/default", "dev/test")

		s.patch(source, `metadata: {annotations: {kubed.appscode.com/sync: null}}`)
		s.awaitCopies(source, "dev/default")
		s.patch(source, `metadata: {annotations: null}`)
		s.awaitCopies(source)
	})

	f.run(t, "a foreign namesake is left alone, and the copy is made once it has gone", func(_ *testing.T, s remoteScene) {
		source := s.remoteSource(s.home, nil)
		foreign := newSecret("test", source.Name, map[string]string{"v": "theirs"})
		s.in("dev").create(foreign)
		rule := s.remoteRule(source, `{namespace: test, clusters: {names: [dev, stg]}}`)
		s.remoteAwaitPhases(rule, map[string]v1alpha1.Reason{"dev/test": v1alpha1.ReasonConflict, "stg/test": v1alpha1.ReasonReplicated})
		s.in("dev").assertUntouched(foreign)

		s.in("dev").delete(foreign)
		s.awaitCopies(source, "dev/test", "stg/test")
	})

	f.run(t, "kubed's copy in another cluster is adopted", func(t *testing.T, s remoteScene) {
		source := s.remoteSource("default", nil)
		old := dialectOldCopy("kubed", source, "default")
		s.in("dev").create(old)
		s.patch(source, `metadata: {annotations: {kubed.appscode.com/sync-contexts: dev}}`)

		adopted := s.in("dev").awaitSecret("default", source.Name, dialectIsCopy)
		assert.Equal(t, old.UID, adopted.UID)
		assert.Equal(t, old.Data, adopted.Data)
	})

	f.run(t, "replicateTo keeps a cluster Secret in another cluster", func(t *testing.T, s remoteScene) {
		dev := s.in("dev")
		r := s.register(`{replicateTo: [{namespace: %s, createNamespace: true, clusters: {names: [dev]}}], deletion: {gracePeriod: 0s}}`, s.argocd)
		copied := dev.awaitSecret(s.argocd, r.output.Name)
		assert.Equal(t, r.output.Data, copied.Data)
		assert.Equal(t, "cluster", copied.Labels[secretTypeLabel])

		rotated := r.cluster.withNewToken()
		s.rewrite(r.source, rotated.String())
		dev.awaitSecret(s.argocd, copied.Name, func(c *assert.CollectT, secret *corev1.Secret) {
			assert.Equal(c, rotated.Token, bearerToken(c, secret))
		})
		s.delete(r.source)
		dev.awaitGone(copied)
	})

	f.run(t, "a labelled Deployment restarts once for a change of data, and for nothing else", func(t *testing.T, s remoteScene) {
		source, dev := s.remoteSource(s.home, nil), s.in("dev")
		manifest := s.manifest("apps/v1", "Deployment", client.ObjectKey{Namespace: "test", Name: source.Name}, `
			selector: {matchLabels: {app: web}}
			template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web, envFrom: [{secretRef: {name: `+source.Name+`}}]}]}}`)
		manifest.SetLabels(map[string]string{v1alpha1.LabelRestartOnChange: "true"})
		dev.create(manifest)
		restarts := func(c require.TestingT) int64 {
			var deployment appsv1.Deployment
			require.NoError(c, dev.hub.Client.Get(t.Context(), client.ObjectKeyFromObject(manifest), &deployment))
			return deployment.Generation - 1
		}

		s.remoteRule(source, `{namespace: test, clusters: {names: [dev]}}`)
		dev.awaitSecret("test", source.Name)
		s.patch(source, `metadata: {labels: {tier: web}}`)
		dev.awaitSecret("test", source.Name, func(c *assert.CollectT, secret *corev1.Secret) { assert.Contains(c, secret.Labels, "tier") })
		s.catchUpIn("dev")
		assert.Zero(t, restarts(t))

		s.setData(source, map[string]string{"v": "2"})
		s.eventually(func(c *assert.CollectT) { assert.Positive(c, restarts(c)) })
		s.catchUpIn("dev")
		assert.EqualValues(t, 1, restarts(t))
	})
}
