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
		clock := newJumpingClock(t)
		s := newSceneWithClock(t, clock)
		workload := s.hub.Cluster
		account := nameAccount(t, workload)
		output := s.registerSettled(parseKubeconfig(t, workload.CertKubeconfig()), `%s`, account.credentials()).output
		life, _ := tokenLife(t, output)
		require.Equal(t, spareTokenLife, life)

		for range 2 {
			clock.jump(life/2 - margin)
			s.catchUp()
			s.assertUntouched(output)

			clock.jump(margin)
			output = s.awaitTokenOtherThan(output)
			assert.Equal(t, account.user(), judge(t, output, "-dial").User)
		}
		s.catchUp()
		s.assertUntouched(output)
		assert.Equal(t, "1", output.Annotations[v1alpha1.AnnotationIncarnation])
	})

	run(t, "a deleted account is made again, with the source's latest credential", func(t *testing.T, s *scene) {
		workload := sharedWorkload.get(t)
		first, latest, account := createAdministrator(t, workload), createAdministrator(t, workload), nameAccount(t, workload)
		r := s.registerSettled(first.login(), `%s`, account.credentials())
		s.rewrite(r.source, latest.login().String())
		s.awaitEntry(r.sync, r.source, v1alpha1.ReasonRegistered)

		account.remove()
		output := s.awaitTokenOtherThan(r.output)
		s.awaitReachable(r.sync, true)
		s.catchUp()
		assert.Equal(t, account.user(), judge(t, output, "-dial").User)
		assert.Equal(t, "1", output.Annotations[v1alpha1.AnnotationIncarnation])
		assert.Len(t, first.mints(t), 1)
		assert.Len(t, latest.mints(t), 1)
	})

	run(t, "a cluster recreated at the same address gets a new token, and one that is down keeps its own", func(t *testing.T, s *scene) {
		workload := testbed.NewCluster(t, testbed.Options{})
		account := nameAccount(t, workload)
		r := s.registerSettled(parseKubeconfig(t, workload.TokenKubeconfig()), `%s`, account.credentials())

		workload.StopAPIServer()
		s.awaitReachable(r.sync, false)
		s.awaitReady(r.sync)
		s.assertUntouched(r.output)

		output := r.output
		for i, how := range []testbed.Recreation{testbed.SameCredentials, testbed.NewCA} {
			require.NoError(t, workload.Recreate(t.Context(), how))
			if how == testbed.NewCA {
				s.rewrite(r.source, string(workload.TokenKubeconfig()))
			}
			s.awaitTokenOtherThan(output)
			s.awaitReachable(r.sync, true)
			s.catchUp()

			output = s.output("demo")
			assert.Equal(t, account.user(), judge(t, output, "-dial").User)
			assert.Equal(t, r.output.UID, output.UID)
			assert.Equal(t, strconv.Itoa(i+2), output.Annotations[v1alpha1.AnnotationIncarnation])
		}
		s.awaitEvent(r.sync, v1alpha1.ReasonClusterRecreated)
	})
}
