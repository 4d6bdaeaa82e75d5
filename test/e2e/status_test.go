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

	run(t, "lists stop at 100 entries, problems first, beside full counts", func(t *testing.T, env *testEnv) {
		const clusters = v1alpha1.MaxStatusEntries + 5
		for i := range clusters {
			env.createKubeconfigSecret(fmt.Sprintf("cluster%03d", i), fakeCluster())
		}
		broken := newSecret(env.ns, "zzz-kubeconfig", map[string]string{"kubeconfig": fakeCluster().String()[:200]})
		env.create(broken)
		sync := env.createSynchronizer(`replicateTo: [{namespace: %s}]`, env.createNamespace("team"))

		env.awaitClusterStatus(sync, broken, v1alpha1.ReasonInvalidKubeconfig)
		env.awaitRegistered(sync, clusters)
		env.awaitCopies(sync, clusters, clusters)
		require.Len(t, sync.Status.Clusters, v1alpha1.MaxStatusEntries)
		assert.Equal(t, keyOf(broken), sync.Status.Clusters[0].Source)
		assert.EqualValues(t, 1, sync.Status.Problems)
		assert.Len(t, env.outputNames(), clusters)
	})

	run(t, "a cluster that answers is reachable, and its certificate's expiry is shown", func(t *testing.T, env *testEnv) {
		r := env.registerCluster(parseKubeconfig(t, sharedWorkload.get(t).CertKubeconfig()), ``)

		env.awaitReachable(r.sync, true)
		certs, err := cert.ParseCertsPEM(r.cluster.ClientCertificateData)
		require.NoError(t, err)
		if expiry := r.sync.Status.Clusters[0].CredentialsExpirationTime; assert.NotNil(t, expiry) {
			assert.Equal(t, certs[0].NotAfter, expiry.UTC())
		}
	})

	run(t, "a cluster that refuses the token is unreachable, and no problem", func(t *testing.T, env *testEnv) {
		good := parseKubeconfig(t, sharedWorkload.get(t).TokenKubeconfig())
		r := env.registerCluster(good.withNewToken(), ``)

		env.awaitReachable(r.sync, false)
		assert.NotEmpty(t, r.sync.Status.Clusters[0].Message)
		env.awaitReady(r.sync)

		env.setKubeconfig(r.source, good.String())
		env.awaitReachable(r.sync, true)
	})

	run(t, "probes that fail again and again write nothing", func(_ *testing.T, env *testEnv) {
		r := env.register(``)
		env.awaitReachable(r.sync, false)

		env.awaitRegistrationSync()
		env.awaitRegistrationSync()
		env.assertUnchanged(r.sync, r.output)
	})

	run(t, "kubectl can wait for it, and lists it in the category kubeferry", func(t *testing.T, env *testEnv) {
		env.createKubeconfigSecret("demo", fakeCluster())
		sync := env.createSynchronizer(``)

		_, err := env.hub.Kubectl(t.Context(), "wait", "-n", env.ns, "--for=condition=Ready", "--timeout="+waitTimeout.String(), "secretsynchronizer/"+sync.Name)
		require.NoError(t, err)
		env.awaitRegistered(sync, 1)
		table, err := env.hub.Kubectl(t.Context(), "get", "-n", env.ns, "kubeferry")
		require.NoError(t, err)
		assert.Regexp(t, sync.Name+` +True +1 +0 +Registered`, table)
	})
}
