package e2e

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/pki"
	"kubeferry.dev/kubeferry/test/testbed"
)

func TestRecreation(t *testing.T) {
	t.Parallel()

	otherCA := pki.NewCA("other").Cert
	for name, tc := range map[string]struct {
		change      func(*kubeconfig)
		incarnation int
	}{
		"a new server is a recreation":      {func(k *kubeconfig) { k.Server += "-2" }, 2},
		"a new CA is a recreation":          {func(k *kubeconfig) { k.CertificateAuthorityData = otherCA }, 2},
		"both at once are one recreation":   {func(k *kubeconfig) { k.Server, k.CertificateAuthorityData = k.Server+"-2", otherCA }, 2},
		"a new token is no recreation":      {func(*kubeconfig) {}, 1},
		"a trailing slash is no recreation": {func(k *kubeconfig) { k.Server += "/" }, 1},
		"an added CA is no recreation":      {func(k *kubeconfig) { k.CertificateAuthorityData = slices.Concat(otherCA, fakeCA) }, 1},
	} {
		run(t, name, func(t *testing.T, env *testEnv) {
			r := env.register(``)

			next := r.cluster.withNewToken()
			tc.change(&next)
			env.setKubeconfig(r.source, next.String())
			env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered)
			output := env.awaitToken("demo", next.Token)
			assert.Equal(t, r.output.UID, output.UID)
			assert.Equal(t, strconv.Itoa(tc.incarnation), output.Annotations[v1alpha1.AnnotationIncarnation])

			if tc.incarnation > 1 {
				assert.Contains(t, env.awaitEvent(r.sync, v1alpha1.ReasonClusterRecreated).Note, "demo")
			} else {
				events, err := env.events(r.sync)
				require.NoError(t, err)
				assert.NotContains(t, events, v1alpha1.ReasonClusterRecreated)
			}
		})
	}

	run(t, "the Event of a new server says that an old Argo CD keeps dialling the old one", func(t *testing.T, env *testEnv) {
		r := env.register(``)

		env.setKubeconfig(r.source, fakeCluster().String())
		assert.Contains(t, env.awaitEvent(r.sync, v1alpha1.ReasonClusterRecreated).Note, "restart")
	})

	run(t, "a new kube-system behind the same kubeconfig is a recreation, and an outage is not", func(t *testing.T, env *testEnv) {
		workload := testbed.NewCluster(t, testbed.Options{})
		r := env.registerCluster(parseKubeconfig(t, workload.TokenKubeconfig()), ``)
		env.awaitIncarnation(r.sync, workload, 1)

		workload.StopAPIServer()
		env.awaitReachable(r.sync, false)
		assert.Equal(t, "1", env.awaitClusterSecret("demo").Annotations[v1alpha1.AnnotationIncarnation])

		require.NoError(t, workload.Recreate(t.Context(), testbed.SameCredentials))
		output := env.awaitIncarnation(r.sync, workload, 2)
		assert.Equal(t, r.output.UID, output.UID)
		assert.Equal(t, r.output.Data, output.Data)
		env.awaitEvent(r.sync, v1alpha1.ReasonClusterRecreated)
	})
}

// awaitIncarnation waits for an incarnation of the cluster "demo", registered with the workload's token,
// and checks that the probes which follow do not count the same recreation again.
func (env *testEnv) awaitIncarnation(sync *v1alpha1.SecretSynchronizer, workload *testbed.Cluster, incarnation int) *corev1.Secret {
	env.t.Helper()
	env.awaitOutput("demo", func(c *assert.CollectT, output *corev1.Secret) {
		assert.Equal(c, strconv.Itoa(incarnation), output.Annotations[v1alpha1.AnnotationIncarnation])
	})
	env.awaitReachable(sync, true)
	env.awaitRecordedUID()

	probes := func(t require.TestingT) int {
		requests, err := workload.RequestsBy(testbed.TokenUser)
		require.NoError(t, err)
		return len(requests.For("namespaces").Where(func(r testbed.Request) bool { return r.Name == "kube-system" }))
	}
	before := probes(env.t)
	env.eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, probes(c), before+2) })

	output := env.awaitClusterSecret("demo")
	assert.Equal(env.t, strconv.Itoa(incarnation), output.Annotations[v1alpha1.AnnotationIncarnation])
	return output
}
