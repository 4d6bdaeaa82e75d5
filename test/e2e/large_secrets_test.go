package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// The operator has to get a Secret whose payload it has not kept, so its requests show what it keeps.
func TestLargeSecrets(t *testing.T) {
	t.Parallel()
	padding := strings.Repeat("# padding\n", 4000)
	assertFetched := func(env *testEnv, want map[*corev1.Secret]bool) {
		env.t.Helper()
		env.eventually(func(c *assert.CollectT) {
			requests, err := env.hub.Requests()
			require.NoError(c, err)
			for secret, fetched := range want {
				gets := requests.For("secrets").Where(func(r testbed.Request) bool {
					return r.Verb == "get" && r.Namespace == secret.Namespace && r.Name == secret.Name
				})
				assert.Equal(c, fetched, len(gets) > 0, "whether the operator has read %s", keyOf(secret))
			}
		})
	}

	run(t, "a large kubeconfig is not kept, and is read once a synchronizer selects it", func(t *testing.T, env *testEnv) {
		cluster := fakeCluster()
		small := env.createKubeconfigSecret("small", fakeCluster())
		large := newSecret(env.ns, "large", map[string]string{"kubeconfig": cluster.String() + padding})
		unselected := newSecret(env.ns, "unselected", map[string]string{"kubeconfig": fakeCluster().String() + padding})
		unrelated := newSecret(env.ns, "unrelated", map[string]string{"notes": padding})
		env.create(unselected, unrelated, large)
		sync := env.createSynchronizer(`{source: {secrets: {names: [small, large, unrelated]}}, deletion: {gracePeriod: 0s}}`)

		env.awaitClusterStatus(sync, small, v1alpha1.ReasonRegistered)
		env.awaitClusterStatus(sync, large, v1alpha1.ReasonRegistered)
		assertFetched(env, map[*corev1.Secret]bool{large: true, small: false, unselected: false, unrelated: false})
		output := env.awaitToken("large", cluster.Token)

		// Under this key, only the payload shows that it is a kubeconfig.
		rotated := cluster.withNewToken()
		env.setData(large, map[string]string{"other": rotated.String() + padding})
		assert.Equal(t, output.UID, env.awaitToken("large", rotated.Token).UID)
	})

	run(t, "a large cluster Secret outside the fleet is not kept, yet holds its server and can be adopted", func(t *testing.T, env *testEnv) {
		cluster := fakeCluster()
		theirs := manualClusterSecret(env.argocdNS, "by-hand", "by-hand", cluster.Server)
		theirs.Data = map[string][]byte{"notes": []byte(padding)}
		env.create(theirs)
		source := env.createKubeconfigSecret("demo", cluster)
		sync := env.createSynchronizer(``)

		env.awaitClusterStatus(sync, source, v1alpha1.ReasonDuplicateServer)
		assertFetched(env, map[*corev1.Secret]bool{theirs: true})

		env.patch(sync, `spec: {adopt: true}`)
		adopted := env.awaitSecret(env.argocdNS, "by-hand", func(c *assert.CollectT, secret *corev1.Secret) {
			assert.Contains(c, string(secret.Data["config"]), cluster.Token)
		})
		assert.Equal(t, padding, string(adopted.Data["notes"]))
		assert.Equal(t, []string{"by-hand"}, env.outputNames())
	})
}
