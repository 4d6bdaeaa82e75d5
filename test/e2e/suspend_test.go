package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestSuspend(t *testing.T) {
	t.Parallel()

	run(t, "nothing is created, updated or deleted until it is resumed", func(t *testing.T, s *scene) {
		team := s.namespace("team")
		r := s.register(`{deletion: {gracePeriod: 0s}, replicateTo: [{namespace: %s}]}`, team)
		doomed := s.source("doomed", fakeCluster())
		s.awaitCopies(r.sync, 2, 2)
		doomedOutput, doomedCopy := s.output("doomed"), s.awaitSecret(team, "cluster-doomed")

		s.patch(r.sync, `spec: {suspend: true}`)
		s.awaitStatus(r.sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
			if ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); assert.NotNil(c, ready) {
				assert.Equal(c, string(v1alpha1.ReasonSuspended), ready.Reason)
			}
		})
		rotated := r.cluster.withNewToken()
		s.rewrite(r.source, rotated.String())
		s.delete(doomed)
		s.source("new", fakeCluster())
		s.catchUp()
		s.assertUntouched(r.output, doomedOutput, doomedCopy)
		assert.Equal(t, []string{"cluster-demo", "cluster-doomed"}, s.outputNames())

		s.patch(r.sync, `spec: {suspend: false}`)
		s.awaitToken("demo", rotated.Token)
		s.output("new")
		s.awaitGone(doomedOutput, doomedCopy)
	})
}
