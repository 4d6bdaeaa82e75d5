package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// shortGrace is a grace period that a test can sit out.
const shortGrace = 3 * time.Second

func TestDeletion(t *testing.T) {
	t.Parallel()

	for cause, unwant := range map[string]func(*scene, registration){
		"the source is deleted":            func(s *scene, r registration) { s.delete(r.source) },
		"the source is no longer selected": func(s *scene, r registration) { s.patch(r.sync, `spec: {source: {secrets: {names: [other]}}}`) },
		"the synchronizer is deleted":      func(s *scene, r registration) { s.delete(r.sync) },
	} {
		run(t, "the output goes after the grace period when "+cause, func(t *testing.T, s *scene) {
			r := s.register(`deletion: {gracePeriod: %s}`, shortGrace)

			unwanted := time.Now()
			unwant(s, r)
			s.awaitGone(r.output)
			assertGraceWasGiven(t, unwanted)
		})

		run(t, "Retain keeps the output when "+cause, func(t *testing.T, s *scene) {
			r := s.register(`deletion: {policy: Retain, gracePeriod: 0s}`)

			unwant(s, r)
			s.catchUp()
			output := s.output("demo")
			assert.Equal(t, r.output.Data, output.Data)
			assert.Equal(t, r.output.Labels, output.Labels)
			assert.NotContains(t, output.Annotations, v1alpha1.AnnotationDeleteAfter)
		})
	}

	run(t, "the default grace period is five minutes, and shows", func(t *testing.T, s *scene) {
		r := s.register(`cluster: {labels: {env: prod}}`)

		deleted := time.Now()
		s.delete(r.source)
		assertExplains(t, s.awaitEntry(r.sync, r.source, v1alpha1.ReasonSourceGone).Message, r.source.Name)
		s.awaitNotReady(r.sync, v1alpha1.ReasonSourceGone)
		s.awaitEvent(r.sync, v1alpha1.ReasonSourceGone)

		output, deadline := s.awaitDeadline("demo")
		assert.WithinRange(t, deadline, deleted.Add(5*time.Minute-time.Second), time.Now().Add(5*time.Minute+time.Second))
		assert.Equal(t, r.output.Data, output.Data)
		assert.Equal(t, r.output.Labels, output.Labels)
	})

	run(t, "a deletion is announced, and ends the problem", func(t *testing.T, s *scene) {
		r := s.register(`deletion: {gracePeriod: 0s}`)

		s.delete(r.source)
		assert.Contains(t, s.awaitEvent(r.sync, v1alpha1.ReasonDeleted).Note, "cluster-demo")
		s.awaitRegistered(r.sync, 0)
		s.awaitReady(r.sync)
		assert.Empty(t, s.outputNames())
	})

	for _, name := range []string{"kubeconfig-demo", "demo-admin-kubeconfig"} {
		run(t, "within the grace period "+name+" takes over in place", func(t *testing.T, s *scene) {
			r := s.register(``)
			s.delete(r.source)
			s.awaitDeadline("demo")

			next := fakeCluster()
			s.awaitEntry(r.sync, s.source(name, next), v1alpha1.ReasonRegistered)
			output := s.awaitToken("demo", next.Token)
			assert.Equal(t, r.output.UID, output.UID)
			assert.Equal(t, s.home+"/"+name, output.Annotations[v1alpha1.AnnotationSource])
			assert.Equal(t, "2", output.Annotations[v1alpha1.AnnotationIncarnation])
			assert.NotContains(t, output.Annotations, v1alpha1.AnnotationDeleteAfter)
			s.awaitReady(r.sync)
		})
	}

	run(t, "a synchronizer that is made again finds its outputs", func(t *testing.T, s *scene) {
		r := s.register(``)
		s.delete(r.sync)
		s.awaitDeadline("demo")

		again := &v1alpha1.SecretSynchronizer{ObjectMeta: named(s.home, r.sync.Name), Spec: r.sync.Spec}
		s.create(again)
		s.awaitEntry(again, r.source, v1alpha1.ReasonRegistered)
		output := s.output("demo")
		assert.Equal(t, r.output.UID, output.UID)
		assert.NotContains(t, output.Annotations, v1alpha1.AnnotationDeleteAfter)
	})

	run(t, "a change to Retain saves an output in its grace period", func(_ *testing.T, s *scene) {
		r := s.register(``)
		s.delete(r.source)
		s.awaitDeadline("demo")

		s.patch(r.sync, `spec: {deletion: {policy: Retain}}`)
		s.awaitOutput("demo", func(c *assert.CollectT, output *corev1.Secret) {
			assert.NotContains(c, output.Annotations, v1alpha1.AnnotationDeleteAfter)
		})
		s.awaitEntry(r.sync, r.source, v1alpha1.ReasonSourceGone)
	})
}

// awaitDeadline waits for a cluster's grace period to begin, and returns its end.
func (s *scene) awaitDeadline(cluster string) (output *corev1.Secret, deadline time.Time) {
	s.t.Helper()
	output = s.awaitOutput(cluster, func(c *assert.CollectT, output *corev1.Secret) {
		var err error
		deadline, err = time.Parse(time.RFC3339, output.Annotations[v1alpha1.AnnotationDeleteAfter])
		require.NoError(c, err)
	})
	return output, deadline
}

// assertGraceWasGiven allows for deadlines being recorded in whole seconds.
func assertGraceWasGiven(t *testing.T, since time.Time) {
	t.Helper()
	assert.GreaterOrEqual(t, time.Since(since), shortGrace-time.Second, "the grace period was cut short")
}
