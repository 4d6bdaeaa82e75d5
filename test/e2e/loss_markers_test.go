package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestReplacedMarkers(t *testing.T) {
	t.Parallel()

	// These do to a Secret what `argocd cluster set --label a=b` and `--annotation a=b` do.
	for what, replace := range map[string]func(*corev1.Secret){
		"labels": func(secret *corev1.Secret) {
			secretType, isCluster := secret.Labels[secretTypeLabel]
			if secret.Labels = map[string]string{"a": "b"}; isCluster {
				secret.Labels[secretTypeLabel] = secretType
			}
		},
		"annotations": func(secret *corev1.Secret) { secret.Annotations = map[string]string{"a": "b"} },
	} {
		replaceAndRotate := func(t *testing.T, env *testEnv, r registration, then func()) {
			env.updateSecret(r.output, replace)
			rotated := r.cluster.withNewToken()
			env.setKubeconfig(r.source, rotated.String())
			then()

			env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered)
			output := env.awaitToken("demo", rotated.Token)
			assert.Equal(t, r.output.UID, output.UID)
			assert.Subset(t, output.Labels, r.output.Labels)
			assert.Equal(t, keyOf(r.source), output.Annotations[v1alpha1.AnnotationSource])
			assert.Equal(t, "2", output.Annotations[v1alpha1.AnnotationIncarnation])
			assert.Equal(t, "b", output.Labels["a"]+output.Annotations["a"])
		}

		run(t, "a cluster Secret gets its "+what+" back, and the rotation", func(t *testing.T, env *testEnv) {
			replaceAndRotate(t, env, env.registerRecreated(`cluster: {labels: {env: prod}}`), func() {})
		})

		runWithOwnOperator(t, "a cluster Secret gets its "+what+" back after a restart", func(t *testing.T, env *testEnv) {
			r := env.registerRecreated(`cluster: {labels: {env: prod}}`)
			require.NoError(t, env.operator.Stop())
			replaceAndRotate(t, env, r, func() { require.NoError(t, env.operator.Restart(t.Context())) })
		})

		run(t, "a copy gets its "+what+" back, and the rotation", func(t *testing.T, env *testEnv) {
			source := env.createSecret("db")
			env.createPushRule(`{source: {name: db}, targets: [%s]}`, env.teamsTarget())
			team := env.createTeamNamespace().Name
			before := env.awaitCopy(source, team, "db")

			env.updateSecret(before, replace)
			env.rotateSecret(source)
			after := env.awaitCopy(source, team, "db")
			assert.Equal(t, before.UID, after.UID)
			assert.Subset(t, after.Labels, before.Labels)
			assert.Contains(t, after.Annotations, v1alpha1.AnnotationWritten)
		})

		runImport(t, "an import's Secret gets its "+what+" back", func(t *testing.T, env *importEnv) {
			_, before := env.bootstrapAndImport()
			env.updateSecret(before, replace)
			after := env.awaitSecret(before.Namespace, before.Name, func(c *assert.CollectT, secret *corev1.Secret) {
				assert.Subset(c, secret.Labels, before.Labels)
				assert.Contains(c, secret.Annotations, v1alpha1.AnnotationImport)
			})
			assert.Equal(t, env.user("pod-lister"), env.userOf(t, after))
		})
	}
}

// registerRecreated is register for a cluster that is then recreated, so that its incarnation is 2.
func (env *testEnv) registerRecreated(spec string) registration {
	env.t.Helper()
	r := env.register("%s", spec)
	r.cluster = fakeCluster()
	env.setKubeconfig(r.source, r.cluster.String())
	r.output = env.awaitToken("demo", r.cluster.Token)
	return r
}

// updateSecret edits the current version of a Secret, and leaves the argument as it is.
func (env *testEnv) updateSecret(secret *corev1.Secret, edit func(*corev1.Secret)) {
	env.t.Helper()
	require.NoError(env.t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var current corev1.Secret
		if err := env.hub.Client.Get(env.t.Context(), client.ObjectKeyFromObject(secret), &current); err != nil {
			return err
		}
		edit(&current)
		return env.hub.Client.Update(env.t.Context(), &current)
	}))
}
