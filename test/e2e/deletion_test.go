package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// shortGracePeriod is short enough for a test to wait until it ends.
const shortGracePeriod = 3 * time.Second

func TestDeletion(t *testing.T) {
	t.Parallel()

	for cause, makeObsolete := range map[string]func(*testEnv, registration){
		"the source is deleted":            func(env *testEnv, r registration) { env.delete(r.source) },
		"the source is no longer selected": func(env *testEnv, r registration) { env.patch(r.sync, `spec: {source: {secrets: {names: [other]}}}`) },
		"the synchronizer is deleted":      func(env *testEnv, r registration) { env.delete(r.sync) },
	} {
		run(t, "the output goes after the grace period when "+cause, func(t *testing.T, env *testEnv) {
			r := env.register(`deletion: {gracePeriod: %s}`, shortGracePeriod)

			unwanted := time.Now()
			makeObsolete(env, r)
			env.awaitGone(r.output)
			assertGracePeriodElapsed(t, unwanted)
		})

		run(t, "Retain keeps the output when "+cause, func(t *testing.T, env *testEnv) {
			r := env.register(`deletion: {policy: Retain, gracePeriod: 0s}`)

			makeObsolete(env, r)
			env.awaitRegistrationSync()
			output := env.awaitClusterSecret("demo")
			assert.Equal(t, r.output.Data, output.Data)
			assert.Equal(t, r.output.Labels, output.Labels)
			assert.NotContains(t, output.Annotations, v1alpha1.AnnotationDeleteAfter)
		})
	}

	run(t, "the default grace period is five minutes, and is reported", func(t *testing.T, env *testEnv) {
		r := env.register(`cluster: {labels: {env: prod}}`)

		deleted := time.Now()
		env.delete(r.source)
		assertCauseAndRemedy(t, env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonSourceGone).Message, r.source.Name)
		env.awaitNotReady(r.sync, v1alpha1.ReasonSourceGone)
		env.awaitEvent(r.sync, v1alpha1.ReasonSourceGone)

		output, deadline := env.awaitDeleteAfter("demo")
		assert.WithinRange(t, deadline, deleted.Add(5*time.Minute-time.Second), time.Now().Add(5*time.Minute+time.Second))
		assert.Equal(t, r.output.Data, output.Data)
		assert.Equal(t, r.output.Labels, output.Labels)
	})

	run(t, "a deletion is recorded in an Event, and the rule is Ready again", func(t *testing.T, env *testEnv) {
		r := env.register(`deletion: {gracePeriod: 0s}`)

		env.delete(r.source)
		assert.Contains(t, env.awaitEvent(r.sync, v1alpha1.ReasonDeleted).Note, "cluster-demo")
		env.awaitRegistered(r.sync, 0)
		env.awaitReady(r.sync)
		assert.Empty(t, env.outputNames())
	})

	for _, name := range []string{"kubeconfig-demo", "demo-admin-kubeconfig"} {
		run(t, "within the grace period "+name+" takes over in place", func(t *testing.T, env *testEnv) {
			r := env.register(``)
			env.delete(r.source)
			env.awaitDeleteAfter("demo")

			next := fakeCluster()
			env.awaitClusterStatus(r.sync, env.createKubeconfigSecret(name, next), v1alpha1.ReasonRegistered)
			output := env.awaitToken("demo", next.Token)
			assert.Equal(t, r.output.UID, output.UID)
			assert.Equal(t, env.ns+"/"+name, output.Annotations[v1alpha1.AnnotationSource])
			assert.Equal(t, "2", output.Annotations[v1alpha1.AnnotationIncarnation])
			assert.NotContains(t, output.Annotations, v1alpha1.AnnotationDeleteAfter)
			env.awaitReady(r.sync)
		})
	}

	run(t, "a synchronizer that is made again finds its outputs", func(t *testing.T, env *testEnv) {
		r := env.register(``)
		env.delete(r.sync)
		env.awaitDeleteAfter("demo")

		again := &v1alpha1.SecretSynchronizer{ObjectMeta: named(env.ns, r.sync.Name), Spec: r.sync.Spec}
		env.create(again)
		env.awaitClusterStatus(again, r.source, v1alpha1.ReasonRegistered)
		output := env.awaitClusterSecret("demo")
		assert.Equal(t, r.output.UID, output.UID)
		assert.NotContains(t, output.Annotations, v1alpha1.AnnotationDeleteAfter)
	})

	run(t, "a change to Retain saves an output in its grace period", func(_ *testing.T, env *testEnv) {
		r := env.register(``)
		env.delete(r.source)
		env.awaitDeleteAfter("demo")

		env.patch(r.sync, `spec: {deletion: {policy: Retain}}`)
		env.awaitOutput("demo", func(c *assert.CollectT, output *corev1.Secret) {
			assert.NotContains(c, output.Annotations, v1alpha1.AnnotationDeleteAfter)
		})
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonSourceGone)
	})
}

// awaitDeleteAfter waits for a cluster's grace period to begin, and returns its end.
func (env *testEnv) awaitDeleteAfter(cluster string) (output *corev1.Secret, deadline time.Time) {
	env.t.Helper()
	output = env.awaitOutput(cluster, func(c *assert.CollectT, output *corev1.Secret) {
		var err error
		deadline, err = time.Parse(time.RFC3339, output.Annotations[v1alpha1.AnnotationDeleteAfter])
		require.NoError(c, err)
	})
	return output, deadline
}

// assertGracePeriodElapsed allows for deadlines being recorded in whole seconds.
func assertGracePeriodElapsed(t *testing.T, since time.Time) {
	t.Helper()
	assert.GreaterOrEqual(t, time.Since(since), shortGracePeriod-time.Second, "the grace period was cut short")
}
