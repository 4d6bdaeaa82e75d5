package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestStatus(t *testing.T) {
	t.Parallel()

	run(t, "lists stop at 100 entries, problems first, beside full counts", func(t *testing.T, s *scene) {
		const clusters = v1alpha1.MaxStatusEntries + 5
		for i := range clusters {
			s.source(fmt.Sprintf("cluster%03d", i), fakeCluster())
		}
		broken := newSecret(s.home, "zzz-kubeconfig", map[string]string{"kubeconfig": fakeCluster().String()[:200]})
		s.create(broken)
		sync := s.synchronizer(`replicateTo: [{namespace: %s}]`, s.namespace("team"))

		s.awaitRegistered(sync, clusters)
		s.awaitCopies(sync, clusters, clusters)
		require.Len(t, sync.Status.Clusters, v1alpha1.MaxStatusEntries)
		assert.Equal(t, keyOf(broken), sync.Status.Clusters[0].Source)
		assert.EqualValues(t, 1, sync.Status.Problems)
		assert.Len(t, s.outputNames(), clusters)
	})

	run(t, "a cluster that answers is reachable, and its certificate's end is shown", func(t *testing.T, s *scene) {
		r := s.registerCluster(parseKubeconfig(t, sharedWorkload.get(t).CertKubeconfig()), ``)

		s.awaitReachable(r.sync, true)
		certs, err := cert.ParseCertsPEM(r.cluster.ClientCertificateData)
		require.NoError(t, err)
		if expiry := r.sync.Status.Clusters[0].CredentialsExpirationTime; assert.NotNil(t, expiry) {
			assert.Equal(t, certs[0].NotAfter, expiry.UTC())
		}
	})

	run(t, "a cluster that refuses the token is unreachable, and no problem", func(t *testing.T, s *scene) {
		good := parseKubeconfig(t, sharedWorkload.get(t).TokenKubeconfig())
		r := s.registerCluster(good.withNewToken(), ``)

		s.awaitReachable(r.sync, false)
		assert.NotEmpty(t, r.sync.Status.Clusters[0].Message)
		s.awaitReady(r.sync)

		s.rewrite(r.source, good.String())
		s.awaitReachable(r.sync, true)
	})

	run(t, "probes that fail again and again write nothing", func(_ *testing.T, s *scene) {
		r := s.register(``)
		s.awaitReachable(r.sync, false)

		s.catchUp()
		s.catchUp()
		s.assertUntouched(r.sync, r.output)
	})

	run(t, "kubectl can wait for it, and lists it in the category kubeferry", func(t *testing.T, s *scene) {
		s.source("demo", fakeCluster())
		sync := s.synchronizer(``)

		_, err := s.hub.Kubectl(t.Context(), "wait", "-n", s.home, "--for=condition=Ready", "--timeout="+patience.String(), "secretsynchronizer/"+sync.Name)
		require.NoError(t, err)
		s.awaitRegistered(sync, 1)
		table, err := s.hub.Kubectl(t.Context(), "get", "-n", s.home, "kubeferry")
		require.NoError(t, err)
		assert.Regexp(t, sync.Name+` +True +1 +0 +Registered`, table)
	})
}
