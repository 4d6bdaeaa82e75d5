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
	silentClusters = 50
	// goroutineSlack allows for idle connections to the hub. One goroutine left by each cluster of either sort is more.
	goroutineSlack = silentClusters / 4
)

func TestFleet(t *testing.T) {
	t.Parallel()

	run(t, "a token without rights is not reachable until it gets some", func(t *testing.T, s *scene) {
		account := createAccount(t, sharedWorkload.get(t))
		r := s.registerCluster(account.login(), ``)

		s.awaitReachable(r.sync, false)
		assertExplains(t, r.sync.Status.Clusters[0].Message, "no rights")
		s.awaitReady(r.sync)

		account.promote()
		s.awaitReachable(r.sync, true)
	})

	run(t, "a rotated token is swapped without a new connection, and the end of the registration closes it", func(t *testing.T, s *scene) {
		workload := sharedWorkload.get(t)
		var board switchboard
		relay := board.listen(t, relayTo(t.Context(), strings.TrimPrefix(workload.Server(), "https://")))
		r := s.registerSettled(createAdministrator(t, workload).login(), `{cluster: {server: %q}, deletion: {gracePeriod: 0s}}`, relay)
		before := board.connections()
		require.Equal(t, 1, before.open)

		next := createAdministrator(t, workload)
		s.rewrite(r.source, next.login().String())
		s.eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(next.requests(c)), 2) })
		assert.Equal(t, before, board.connections())

		s.delete(r.source)
		s.eventually(func(c *assert.CollectT) { assert.Zero(c, board.connections().open) })
	})

	runAlone(t, "clusters that never answer hold up no other, show the cause, and leave nothing behind", func(t *testing.T, s *scene) {
		workload := sharedWorkload.get(t)
		s.catchUp()
		baseline := s.metric(t, "go_goroutines", nil)

		type crowd struct {
			*scene
			board switchboard
			sync  *v1alpha1.SecretSynchronizer
		}
		crowds := map[string]*crowd{"Copy": {}, "ServiceAccount": {}}
		for mode, crowd := range crowds {
			crowd.scene = newSceneOn(t, s.hub, s.operator)
			crowd.silentSources(&crowd.board)
			crowd.sync = crowd.synchronizer(`{credentials: {mode: %s}, deletion: {gracePeriod: 0s}}`, mode)
		}

		// Were they given to a few workers in turn, a healthy cluster would queue behind them.
		s.eventually(func(c *assert.CollectT) {
			for mode, crowd := range crowds {
				assert.GreaterOrEqual(c, crowd.board.connections().peak, silentClusters, "connections at once in mode %s", mode)
			}
		})
		healthy := s.registerCluster(parseKubeconfig(t, workload.TokenKubeconfig()),
			`{%s, deletion: {gracePeriod: 0s}}`, nameAccount(t, workload).credentials())
		s.awaitReachable(healthy.sync, true)

		for mode, crowd := range crowds {
			crowd.awaitStatus(crowd.sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
				require.Len(c, status.Clusters, silentClusters)
				for _, entry := range status.Clusters {
					require.Contains(c, entry.Message, "does not answer", "%s: %+v", mode, entry)
					require.True(c, entry.Reason == v1alpha1.ReasonUnreachable || entry.Reachable != nil && !*entry.Reachable, "%+v", entry)
				}
			})
			crowd.awaitReady(crowd.sync)
		}
		assert.Len(t, crowds["Copy"].outputNames(), silentClusters)
		assert.GreaterOrEqual(t, len(s.series(t, "kubeferry_cluster_reachable", nil)), silentClusters)

		s.delete(healthy.sync)
		for _, crowd := range crowds {
			crowd.delete(crowd.sync)
		}
		for mode, crowd := range crowds {
			s.awaitNoSeriesNaming("silent-", crowd.home, crowd.argocd, crowd.sync.Name)
			s.eventually(func(c *assert.CollectT) {
				assert.Zero(c, crowd.board.connections().open, "connections in mode %s", mode)
			})
		}
		s.eventually(func(c *assert.CollectT) {
			assert.LessOrEqual(c, s.metric(c, "go_goroutines", nil), baseline+goroutineSlack)
		})
	})
}

// silentSources creates the sources of clusters that accept connections. Half never say a word, and half fall silent after the TLS handshake.
func (s *scene) silentSources(board *switchboard) {
	s.t.Helper()
	ca := pki.NewCA("silent")
	pair := ca.Server("127.0.0.1")
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	require.NoError(s.t, err)
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2"}, MinVersion: tls.VersionTLS13}
	servers := []string{
		board.listen(s.t, neverAnswer),
		board.listen(s.t, func(conn net.Conn) { neverAnswer(tls.Server(conn, config)) }),
	}

	for i := range silentClusters {
		name, cluster := fmt.Sprintf("silent-%02d", i), fakeCluster()
		cluster.Server, cluster.CertificateAuthorityData = servers[i%len(servers)]+"/"+name, ca.Cert
		s.source(name, cluster)
	}
}
