package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestDrift(t *testing.T) {
	t.Parallel()

	for name, drift := range map[string]string{
		"a changed server":                         `stringData: {server: "` + closedPortURL + `/drifted"}`,
		"a changed name":                           `stringData: {name: drifted}`,
		"a changed token":                          `stringData: {config: '{"bearerToken":"drifted","tlsClientConfig":{}}'}`,
		"a malformed config":                       `stringData: {config: "{"}`,
		"a removed key":                            `data: {project: null}`,
		"a removed label":                          `metadata: {labels: {env: null}}`,
		"the label that argocd cluster rm removes": `metadata: {labels: {` + secretTypeLabel + `: null}}`,
	} {
		run(t, name+" is repaired in place, and is no recreation", func(t *testing.T, env *testEnv) {
			r := env.register(`{cluster: {labels: {env: prod}}, argocd: {project: team}}`)

			env.patch(r.output.DeepCopy(), "%s", drift)
			repaired := env.awaitOutput("demo", func(c *assert.CollectT, output *corev1.Secret) {
				assert.Equal(c, r.output.Data, output.Data)
				assert.Equal(c, r.output.Labels, output.Labels)
			})
			assert.Equal(t, r.output.UID, repaired.UID)
			assert.Equal(t, "1", repaired.Annotations[v1alpha1.AnnotationIncarnation])
		})
	}

	run(t, "a deleted output is made again", func(t *testing.T, env *testEnv) {
		r := env.register(``)

		env.delete(r.output)
		assert.Equal(t, r.output.Data, env.awaitClusterSecret("demo").Data)
	})

	run(t, "what others add causes no write, and is kept by an update", func(t *testing.T, env *testEnv) {
		r := env.register(``)

		env.patch(r.output, `{stringData: {shard: "2"}, metadata: {
			labels: {argocd.argoproj.io/kubernetes-version: "1.37"}, annotations: {managed-by: argocd.argoproj.io}}}`)
		env.awaitRegistrationSync()
		env.assertUnchanged(r.output)

		rotated := r.cluster.withNewToken()
		env.setKubeconfig(r.source, rotated.String())
		output := env.awaitToken("demo", rotated.Token)
		assert.Equal(t, "1.37", output.Labels["argocd.argoproj.io/kubernetes-version"])
		assert.Equal(t, "argocd.argoproj.io", output.Annotations["managed-by"])
		assert.Equal(t, "2", string(output.Data["shard"]))
	})

	run(t, "the same config in other bytes causes no write", func(t *testing.T, env *testEnv) {
		r := env.register(``)

		asArgoCDWrites := string(decodeWithArgoCD(t, r.output).Cluster.Config)
		for _, config := range []string{asArgoCDWrites, " " + asArgoCDWrites + "\n"} {
			env.patch(r.output, `stringData: {config: %q}`, config)
			env.awaitRegistrationSync()
			env.assertUnchanged(r.output)
		}
	})
}
