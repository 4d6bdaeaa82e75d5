package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestWhatCountsAsACluster(t *testing.T) {
	t.Parallel()

	run(t, "servers that differ in their query are two clusters", func(t *testing.T, env *testEnv) {
		login := parseKubeconfig(t, sharedWorkload.get(t).TokenKubeconfig())
		sync := env.createSynchronizer(`adopt: true`)
		for _, team := range []string{"red", "blue"} {
			cluster := login
			cluster.Server += "?team=" + team
			env.createKubeconfigSecret(team, cluster)
			assert.Equal(t, cluster.Server, string(env.awaitClusterSecret(team).Data["server"]))
		}
		env.awaitRegistered(sync, 2)
		env.awaitReachable(sync, true)
	})

	run(t, "a cluster that was registered without its query keeps its server and its incarnation", func(t *testing.T, env *testEnv) {
		r := env.register(``)
		r.cluster.Server += "?team=red"
		env.setKubeconfig(r.source, r.cluster.String())
		assert.Contains(t, env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered).Message, "?team=red")
		env.assertUnchanged(r.output)
	})

	run(t, "vcluster's certificates are left alone", func(t *testing.T, env *testEnv) {
		login := fakeCluster().String()
		env.create(newSecret(env.ns, "dev-certs", map[string]string{"admin.conf": login, "scheduler.conf": login, "ca.key": secretValue()}))
		r := env.register(``)
		assert.Len(t, r.sync.Status.Clusters, 1)
		assert.Equal(t, []string{"cluster-demo"}, env.outputNames())
	})
}
