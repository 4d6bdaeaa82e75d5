package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopiedMetadata(t *testing.T) {
	t.Parallel()

	run(t, "the Secret wins over its namespace, and the spec over both, from the first write", func(t *testing.T, env *testEnv) {
		env.patch(newNamespace(env.ns, nil), `metadata: {labels: {team: ns, region-a: ns, env: ns}, annotations: {contact: ns, docs: ns}}`)
		source := env.createKubeconfigSecret("demo", fakeCluster())
		env.patch(source, `metadata: {labels: {team: secret, env: secret, other: x}, annotations: {contact: secret, other: x}}`)
		env.awaitRegistrationSync()
		env.createSynchronizer(`cluster: {copyLabels: [team, env, "region.*"], copyAnnotations: [contact, docs], labels: {env: spec}}`)

		first := env.firstOutputSince(source)
		assert.Subset(t, first.Labels, map[string]string{"team": "secret", "region-a": "ns", "env": "spec"})
		assert.Subset(t, first.Annotations, map[string]string{"contact": "secret", "docs": "ns"})
		assert.NotContains(t, first.Labels, "other")
		assert.NotContains(t, first.Annotations, "other")
	})

	run(t, "a changed label of the namespace is followed", func(_ *testing.T, env *testEnv) {
		env.register(`cluster: {copyLabels: [team]}`)

		for _, team := range []string{"a", "b"} {
			env.patch(newNamespace(env.ns, nil), `metadata: {labels: {team: %s}}`, team)
			env.awaitOutput("demo", func(c *assert.CollectT, output *corev1.Secret) {
				assert.Equal(c, team, output.Labels["team"])
			})
		}
	})

	run(t, "no pattern copies kubeferry's or Argo CD's keys, or the manifest that kubectl keeps", func(t *testing.T, env *testEnv) {
		source := env.createKubeconfigSecret("demo", fakeCluster())
		env.patch(source, `metadata: {
			labels: {team: a, argocd.argoproj.io/auto-label-cluster-info: "true", kubeferry.dev/chosen: x},
			annotations: {kubeferry.dev/accept-from: "*", argocd.argoproj.io/skip-reconcile: "true", %s: %s}}`,
			corev1.LastAppliedConfigAnnotation, secretValue())
		env.awaitClusterStatus(env.createSynchronizer(`cluster: {copyLabels: ["*"], copyAnnotations: ["*"]}`), source, v1alpha1.ReasonRegistered)

		output := env.awaitClusterSecret("demo")
		assert.Equal(t, "a", output.Labels["team"])
		for _, key := range []string{
			"argocd.argoproj.io/auto-label-cluster-info", "kubeferry.dev/chosen",
			"kubeferry.dev/accept-from", "argocd.argoproj.io/skip-reconcile", corev1.LastAppliedConfigAnnotation,
		} {
			assert.NotContains(t, output.Labels, key)
			assert.NotContains(t, output.Annotations, key)
		}
	})

	run(t, "a label that is removed and restored within the grace period never leaves the output", func(t *testing.T, env *testEnv) {
		source := env.createKubeconfigSecret("demo", fakeCluster())
		env.patch(source, `metadata: {labels: {team: a}}`)
		sync := env.createSynchronizer(`cluster: {copyLabels: [team]}`)
		env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)

		for _, value := range []string{"null", "a"} {
			env.patch(source, `metadata: {labels: {team: %s}}`, value)
			env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)
			assert.Equal(t, "a", env.awaitClusterSecret("demo").Labels["team"])
		}
	})

	run(t, "a label that is not restored is removed after the grace period", func(t *testing.T, env *testEnv) {
		source := env.createKubeconfigSecret("demo", fakeCluster())
		env.patch(source, `metadata: {labels: {team: a}}`)
		sync := env.createSynchronizer(`{cluster: {copyLabels: [team]}, deletion: {gracePeriod: %s}}`, shortGracePeriod)
		env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)

		vanished := time.Now()
		env.patch(source, `metadata: {labels: {team: null}}`)
		env.awaitOutput("demo", func(c *assert.CollectT, output *corev1.Secret) {
			assert.NotContains(c, output.Labels, "team")
		})
		assertGracePeriodElapsed(t, vanished)
	})
}

// firstOutputSince returns the first version of the first output that was written after this version of a Secret.
func (env *testEnv) firstOutputSince(secret *corev1.Secret) *corev1.Secret {
	env.t.Helper()
	since := &metav1.ListOptions{ResourceVersion: secret.ResourceVersion, TimeoutSeconds: new(int64(waitTimeout.Seconds()))}
	watch, err := env.hub.Client.Watch(env.t.Context(), &corev1.SecretList{}, &client.ListOptions{Namespace: env.argocdNS, Raw: since})
	require.NoError(env.t, err)
	defer watch.Stop()

	event := <-watch.ResultChan()
	output, ok := event.Object.(*corev1.Secret)
	require.True(env.t, ok, "no output was written: %+v", event)
	return output
}
