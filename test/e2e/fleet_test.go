package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/pki"
)

const (
	unresponsiveClusters = 50
	// goroutineSlack allows for idle connections to the hub. It is low enough to detect one leaked goroutine per cluster,
	// even if only half of the clusters leak one.
	goroutineSlack = unresponsiveClusters / 4
)

func TestFleet(t *testing.T) {
	t.Parallel()

	run(t, "a token without rights is not reachable until it gets some", func(t *testing.T, env *testEnv) {
		account := createAccount(t, sharedWorkload.get(t))
		r := env.registerCluster(account.newKubeconfig(), ``)

		env.awaitStatus(r.sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
			require.Len(c, status.Clusters, 1)
			assert.Equal(c, new(false), status.Clusters[0].Reachable)
			assert.Contains(c, status.Clusters[0].Message, "no rights")
		})
		assertCauseAndRemedy(t, r.sync.Status.Clusters[0].Message, "no rights")
		env.awaitReady(r.sync)

		account.grantClusterAdmin()
		env.awaitReachable(r.sync, true)
	})

	run(t, "a rotated token is swapped without a new connection, and the end of the registration closes it", func(t *testing.T, env *testEnv) {
		workload := sharedWorkload.get(t)
		var counter connectionCounter
		relay := counter.listen(t, relayTo(t.Context(), strings.TrimPrefix(workload.Server(), "https://")))
		r := env.registerAndAwaitProbe(createAdministrator(t, workload).newKubeconfig(), `{cluster: {server: %q}, deletion: {gracePeriod: 0s}}`, relay)
		before := counter.connections()
		require.Equal(t, 1, before.open)

		next := createAdministrator(t, workload)
		env.setKubeconfig(r.source, next.newKubeconfig().String())
		env.eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(next.requests(c)), 2) })
		assert.Equal(t, before, counter.connections())

		env.delete(r.source)
		env.eventually(func(c *assert.CollectT) { assert.Zero(c, counter.connections().open) })
	})

	runWithOwnOperator(t, "clusters that never answer delay no other, show the cause, and leave nothing behind", func(t *testing.T, env *testEnv) {
		workload := sharedWorkload.get(t)
		env.awaitRegistrationSync()
		baseline := env.metric(t, "go_goroutines", nil)

		type group struct {
			*testEnv
			counter connectionCounter
			sync    *v1alpha1.SecretSynchronizer
		}
		groups := map[string]*group{"Copy": {}, "ServiceAccount": {}}
		for mode, group := range groups {
			group.testEnv = newEnvOn(t, env.hub, env.operator)
			group.createUnresponsiveSources(&group.counter)
			group.sync = group.createSynchronizer(`{credentials: {mode: %s}, deletion: {gracePeriod: 0s}}`, mode)
		}

		// A busy server may take longer to store the cluster Secrets than a probe takes to time out. After a restart, all
		// probes begin together.
		env.awaitRegistered(groups["Copy"].sync, unresponsiveClusters)
		require.NoError(t, env.operator.Restart(t.Context()))

		// All must be dialled at once. With a small pool of workers, a healthy cluster would have to wait behind them.
		env.eventually(func(c *assert.CollectT) {
			for mode, group := range groups {
				assert.GreaterOrEqual(c, group.counter.connections().peak, unresponsiveClusters, "connections at once in mode %s", mode)
			}
		})
		healthy := env.registerCluster(parseKubeconfig(t, workload.TokenKubeconfig()),
			`{%s, deletion: {gracePeriod: 0s}}`, uncreatedAccount(t, workload).credentials())
		env.awaitReachable(healthy.sync, true)

		for mode, group := range groups {
			group.awaitStatus(group.sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
				require.Len(c, status.Clusters, unresponsiveClusters)
				for _, entry := range status.Clusters {
					require.Contains(c, entry.Message, "does not answer", "%s: %+v", mode, entry)
					require.True(c, entry.Reason == v1alpha1.ReasonUnreachable || entry.Reachable != nil && !*entry.Reachable, "%+v", entry)
				}
			})
			group.awaitReady(group.sync)
		}
		assert.Len(t, groups["Copy"].outputNames(), unresponsiveClusters)
		assert.GreaterOrEqual(t, len(env.series(t, "kubeferry_cluster_reachable", nil)), unresponsiveClusters)

		env.delete(healthy.sync)
		for _, group := range groups {
			group.delete(group.sync)
		}
		for mode, group := range groups {
			env.awaitNoSeriesNaming("silent-", group.ns, group.argocdNS, group.sync.Name)
			env.eventually(func(c *assert.CollectT) {
				assert.Zero(c, group.counter.connections().open, "connections in mode %s", mode)
			})
		}
		env.eventually(func(c *assert.CollectT) {
			assert.LessOrEqual(c, env.metric(c, "go_goroutines", nil), baseline+goroutineSlack)
		})
	})
}

// createUnresponsiveSources creates kubeconfig Secrets for servers that accept connections. Half of the servers never
// respond, and the other half stop responding after the TLS handshake.
func (env *testEnv) createUnresponsiveSources(counter *connectionCounter) {
	env.t.Helper()
	ca := pki.NewCA("silent")
	pair := ca.Server("127.0.0.1")
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	require.NoError(env.t, err)
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2"}, MinVersion: tls.VersionTLS13}
	servers := []string{
		counter.listen(env.t, neverAnswer),
		counter.listen(env.t, func(conn net.Conn) { neverAnswer(tls.Server(conn, config)) }),
	}

	for i := range unresponsiveClusters {
		name, cluster := fmt.Sprintf("silent-%02d", i), fakeCluster()
		cluster.Server, cluster.CertificateAuthorityData = servers[i%len(servers)]+"/"+name, ca.Cert
		env.createKubeconfigSecret(name, cluster)
	}
}
