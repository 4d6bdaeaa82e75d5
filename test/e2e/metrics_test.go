package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

func TestMetrics(t *testing.T) {
	t.Parallel()

	run(t, "registrations are counted by reason, and their series go with the synchronizer", func(_ *testing.T, s *scene) {
		r := s.register(`deletion: {gracePeriod: 0s}`)
		with := func(reason v1alpha1.Reason) map[string]string {
			return map[string]string{"synchronizer": keyOf(r.sync), "reason": string(reason)}
		}
		empty := fakeCluster()
		empty.Token = ""
		source := s.source("empty", empty)
		s.awaitMetric("kubeferry_registrations", with(v1alpha1.ReasonRegistered), 1)
		s.awaitMetric("kubeferry_registrations", with(v1alpha1.ReasonNoCredentials), 1)

		s.rewrite(source, empty.withNewToken().String())
		s.awaitMetric("kubeferry_registrations", with(v1alpha1.ReasonRegistered), 2)
		s.eventually(func(c *assert.CollectT) {
			assert.Subset(c, []float64{0}, s.series(c, "kubeferry_registrations", with(v1alpha1.ReasonNoCredentials)))
		})

		s.delete(r.sync)
		s.awaitNoSeriesNaming(r.sync.Name, s.argocd)
	})

	run(t, "reachability and the credential's end follow the cluster Secret", func(t *testing.T, s *scene) {
		r := s.registerCluster(createAdministrator(t, sharedWorkload.get(t)).login(), ``)
		demo := map[string]string{"cluster": "demo", "secret": keyOf(r.output)}
		_, end := tokenLife(t, r.output)
		s.awaitMetric("kubeferry_cluster_reachable", demo, 1)
		s.awaitMetric("kubeferry_credentials_expiration_timestamp_seconds", demo, float64(end.Unix()))

		s.rewrite(r.source, r.cluster.withNewToken().String())
		s.awaitMetric("kubeferry_cluster_reachable", demo, 0)
		assert.Empty(t, s.series(t, "kubeferry_credentials_expiration_timestamp_seconds", demo), "an opaque token tells no end")

		text, err := s.operator.Metrics(t.Context())
		require.NoError(t, err)
		assertNoSecretIn(t, "the metrics", text)
	})

	run(t, "a hand-made cluster Secret is probed too", func(_ *testing.T, s *scene) {
		name := uniqueName("hand-made")
		secret := handMadeCluster(testbed.OperatorNamespace, name, name, nowhere+"/"+name)
		s.create(secret)

		s.awaitMetric("kubeferry_cluster_reachable", map[string]string{"cluster": name, "secret": keyOf(secret)}, 0)
		s.delete(secret)
		s.awaitNoSeriesNaming(name)
	})

	runAlone(t, "writes are counted, and a watch's silence starts again with each event", func(t *testing.T, s *scene) {
		writes := func(action string) map[string]string { return map[string]string{"action": action, "kind": "Secret"} }
		r := s.register(`deletion: {gracePeriod: 0s}`)
		s.awaitMetric("kubeferry_writes_total", writes("create"), 1)
		s.rewrite(r.source, r.cluster.withNewToken().String())
		s.awaitMetric("kubeferry_writes_total", writes("change"), 1)

		secrets := map[string]string{"cluster": v1alpha1.InCluster, "kind": "Secret"}
		s.eventually(func(c *assert.CollectT) {
			assert.Greater(c, s.metric(c, "kubeferry_watch_silence_seconds", secrets), 1.0)
		})
		deleted := time.Now()
		s.delete(r.source)
		s.awaitMetric("kubeferry_writes_total", writes("delete"), 1)
		assert.LessOrEqual(t, s.metric(t, "kubeferry_watch_silence_seconds", secrets), time.Since(deleted).Seconds())
	})
}
