package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestRegistration(t *testing.T) {
	t.Parallel()

	run(t, "a kubeconfig becomes a cluster Secret that says where it came from", func(t *testing.T, env *testEnv) {
		cluster := fakeCluster()
		sync := env.createSynchronizer(``)
		source := env.createKubeconfigSecret("kubeconfig-demo", cluster)

		entry := env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)
		assert.Equal(t, "demo", entry.Name)
		assert.Equal(t, cluster.Server, entry.Server)
		assert.Equal(t, string(v1alpha1.ReasonRegistered), env.awaitReady(sync).Reason)
		assert.Contains(t, env.awaitEvent(sync, v1alpha1.ReasonRegistered).Note, "demo")

		output := env.awaitToken("demo", cluster.Token)
		assert.Equal(t, "demo", string(output.Data["name"]))
		assert.Equal(t, "cluster", output.Labels[secretTypeLabel])
		assert.Equal(t, v1alpha1.OutputCluster, output.Labels[v1alpha1.LabelOutput])
		assert.NotEmpty(t, output.Labels[v1alpha1.LabelInstallation])
		assert.Equal(t, env.ns+"/kubeconfig-demo", output.Annotations[v1alpha1.AnnotationSource])
		assert.Equal(t, "SecretSynchronizer/"+env.ns+"/"+sync.Name, output.Annotations[v1alpha1.AnnotationOwner])
		assert.Equal(t, "1", output.Annotations[v1alpha1.AnnotationIncarnation])
		assert.Empty(t, output.OwnerReferences, "the garbage collector would delete it on uninstalling")
		env.assertUnchanged(source)
	})

	run(t, "a new token updates the output in place", func(t *testing.T, env *testEnv) {
		r := env.register(``)

		rotated := r.cluster.withNewToken()
		env.setKubeconfig(r.source, rotated.String())
		assert.Equal(t, r.output.UID, env.awaitToken("demo", rotated.Token).UID)
	})

	run(t, "a new version of the source with the same meaning writes nothing", func(_ *testing.T, env *testEnv) {
		r := env.register(``)

		env.setKubeconfig(r.source, "# written again\n"+r.cluster.String())
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered)
		env.assertUnchanged(r.output)
	})

	run(t, "templates see the source, and the name is made DNS-safe", func(t *testing.T, env *testEnv) {
		cluster := fakeCluster()
		source := newSecret(env.ns, "demo-kubeconfig", map[string]string{"value": withContexts("admin", map[string]kubeconfig{"admin": cluster})})
		source.Labels = map[string]string{"region": "EU_West"}
		env.create(source)
		env.createSynchronizer(`{argocd: {project: "{{ .Name }}-project"}, cluster: {
			name: '{{ .Name }}-{{ index .Labels "region" }}',
			server: "{{ .Server }}/proxied",
			labels: {from: "{{ .Namespace }}", secret: "{{ .SecretName }}", context: "{{ .Context }}"},
			annotations: {contact: the platform team}}}`)

		output := env.awaitClusterSecret("demo-eu-west")
		assert.Equal(t, cluster.Server+"/proxied", string(output.Data["server"]))
		assert.Equal(t, "demo-project", string(output.Data["project"]))
		assert.Subset(t, output.Labels, map[string]string{"from": env.ns, "secret": "demo-kubeconfig", "context": "admin"})
		assert.Equal(t, "the platform team", output.Annotations["contact"])
		assert.NotContains(t, output.Labels, "region", "no label is copied unless asked for")
	})

	run(t, "a field removed from the spec is removed from the output", func(t *testing.T, env *testEnv) {
		r := env.register(`{cluster: {labels: {env: prod}, annotations: {note: x}}, argocd: {project: team, shard: 1, namespaces: [apps]}}`)

		env.patch(r.sync, `spec: {cluster: null, argocd: {project: null, shard: null, namespaces: null}}`)
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered)
		output := env.awaitClusterSecret("demo")
		assert.NotContains(t, output.Labels, "env")
		assert.NotContains(t, output.Annotations, "note")
		for _, key := range []string{"project", "shard", "namespaces"} {
			assert.NotContains(t, output.Data, key)
		}
	})

	run(t, "a new argocd.namespace moves the output", func(_ *testing.T, env *testEnv) {
		r := env.register(`deletion: {gracePeriod: 0s}`)

		env.argocdNS = env.createNamespace("argocd")
		env.patch(r.sync, `spec: {argocd: {namespace: %s}}`, env.argocdNS)
		env.awaitToken("demo", r.cluster.Token)
		env.awaitGone(r.output)
	})

	run(t, "a cluster keeps its first name until the output is deleted", func(t *testing.T, env *testEnv) {
		r := env.register(`deletion: {gracePeriod: 0s}`)

		env.patch(r.sync, `spec: {cluster: {name: "new-{{ .Name }}"}}`)
		entry := env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRenameRefused)
		assert.Equal(t, "demo", entry.Name)
		assert.Contains(t, entry.Message, "new-demo")
		env.awaitNotReady(r.sync, v1alpha1.ReasonRenameRefused)

		rotated := r.cluster.withNewToken()
		env.setKubeconfig(r.source, rotated.String())
		assert.Equal(t, "demo", string(env.awaitToken("demo", rotated.Token).Data["name"]))

		env.delete(r.output)
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered)
		assert.Equal(t, []string{"cluster-new-demo"}, env.outputNames())
	})
}
