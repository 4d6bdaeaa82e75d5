package e2e

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

func TestRenewal(t *testing.T) {
	t.Parallel()

	t.Run("a token whose life the server shortens is renewed at half of what was granted, each time", func(t *testing.T) {
		t.Parallel()
		const margin = 5 * time.Minute
		clock := newOffsetClock(t)
		env := newEnvWithClock(t, clock)
		workload := env.hub.Cluster
		account := uncreatedAccount(t, workload)
		output := env.registerAndAwaitProbe(parseKubeconfig(t, workload.CertKubeconfig()), `%s`, account.credentials()).output
		life, _ := tokenLifetime(t, output)
		require.Equal(t, maxTokenLifetime, life)

		for range 2 {
			clock.advance(life/2 - margin)
			env.awaitRegistrationSync()
			env.assertUnchanged(output)

			clock.advance(margin)
			output = env.awaitTokenOtherThan(output)
			assert.Equal(t, account.user(), decodeWithArgoCD(t, output, "-dial").User)
		}
		env.awaitRegistrationSync()
		env.assertUnchanged(output)
		assert.Equal(t, "1", output.Annotations[v1alpha1.AnnotationIncarnation])
	})

	run(t, "a deleted account is made again, with the source's latest credential", func(t *testing.T, env *testEnv) {
		workload := sharedWorkload.get(t)
		first, latest, account := createAdministrator(t, workload), createAdministrator(t, workload), uncreatedAccount(t, workload)
		r := env.registerAndAwaitProbe(first.newKubeconfig(), `%s`, account.credentials())
		env.setKubeconfig(r.source, latest.newKubeconfig().String())
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered)

		account.remove()
		output := env.awaitTokenOtherThan(r.output)
		env.awaitReachable(r.sync, true)
		env.awaitRegistrationSync()
		assert.Equal(t, account.user(), decodeWithArgoCD(t, output, "-dial").User)
		assert.Equal(t, "1", output.Annotations[v1alpha1.AnnotationIncarnation])
		assert.Len(t, first.tokenRequests(t), 1)
		assert.Len(t, latest.tokenRequests(t), 1)
	})

	run(t, "a cluster recreated at the same address gets a new token, and one that is down keeps its own", func(t *testing.T, env *testEnv) {
		workload := testbed.NewCluster(t, testbed.Options{})
		account := uncreatedAccount(t, workload)
		r := env.registerAndAwaitProbe(parseKubeconfig(t, workload.TokenKubeconfig()), `%s`, account.credentials())

		workload.StopAPIServer()
		env.awaitReachable(r.sync, false)
		env.awaitReady(r.sync)
		env.assertUnchanged(r.output)

		output := r.output
		for i, how := range []testbed.Recreation{testbed.SameCredentials, testbed.NewCA} {
			require.NoError(t, workload.Recreate(t.Context(), how))
			if how == testbed.NewCA {
				env.setKubeconfig(r.source, string(workload.TokenKubeconfig()))
			}
			env.awaitTokenOtherThan(output)
			env.awaitReachable(r.sync, true)
			env.awaitRecordedUID()
			env.awaitRegistrationSync()

			output = env.awaitClusterSecret("demo")
			assert.Equal(t, account.user(), decodeWithArgoCD(t, output, "-dial").User)
			assert.Equal(t, r.output.UID, output.UID)
			assert.Equal(t, strconv.Itoa(i+2), output.Annotations[v1alpha1.AnnotationIncarnation])
		}
		env.awaitEvent(r.sync, v1alpha1.ReasonClusterRecreated)
	})
}
