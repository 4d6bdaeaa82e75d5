package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestRegistration(t *testing.T) {
	t.Parallel()

	run(t, "a kubeconfig becomes a cluster Secret that says where it came from", func(t *testing.T, s *scene) {
		cluster := fakeCluster()
		sync := s.synchronizer(``)
		source := s.source("kubeconfig-demo", cluster)

		entry := s.awaitEntry(sync, source, v1alpha1.ReasonRegistered)
		assert.Equal(t, "demo", entry.Name)
		assert.Equal(t, cluster.Server, entry.Server)
		assert.Equal(t, string(v1alpha1.ReasonRegistered), s.awaitReady(sync).Reason)
		assert.Contains(t, s.awaitEvent(sync, v1alpha1.ReasonRegistered).Note, "demo")

		output := s.awaitToken("demo", cluster.Token)
		assert.Equal(t, "demo", string(output.Data["name"]))
		assert.Equal(t, "cluster", output.Labels[secretTypeLabel])
		assert.Equal(t, v1alpha1.OutputCluster, output.Labels[v1alpha1.LabelOutput])
		assert.NotEmpty(t, output.Labels[v1alpha1.LabelInstallation])
		assert.Equal(t, s.home+"/kubeconfig-demo", output.Annotations[v1alpha1.AnnotationSource])
		assert.Equal(t, "SecretSynchronizer/"+s.home+"/"+sync.Name, output.Annotations[v1alpha1.AnnotationOwner])
		assert.Equal(t, "1", output.Annotations[v1alpha1.AnnotationIncarnation])
		assert.Empty(t, output.OwnerReferences, "the garbage collector would delete it on uninstalling")
		s.assertUntouched(source)
	})

	run(t, "a new token updates the output in place", func(t *testing.T, s *scene) {
		r := s.register(``)

		rotated := r.cluster.withNewToken()
		s.rewrite(r.source, rotated.String())
		assert.Equal(t, r.output.UID, s.awaitToken("demo", rotated.Token).UID)
	})

	run(t, "a new version of the source with the same meaning writes nothing", func(_ *testing.T, s *scene) {
		r := s.register(``)

		s.rewrite(r.source, "# written again\n"+r.cluster.String())
		s.awaitEntry(r.sync, r.source, v1alpha1.ReasonRegistered)
		s.assertUntouched(r.output)
	})

	run(t, "templates see the source, and the name is made DNS-safe", func(t *testing.T, s *scene) {
		cluster := fakeCluster()
		source := newSecret(s.home, "demo-kubeconfig", map[string]string{"value": withContexts("admin", map[string]kubeconfig{"admin": cluster})})
		source.Labels = map[string]string{"region": "EU_West"}
		s.create(source)
		s.synchronizer(`{argocd: {project: "{{ .Name }}-project"}, cluster: {
			name: '{{ .Name }}-{{ index .Labels "region" }}',
			server: "{{ .Server }}/proxied",
			labels: {from: "{{ .Namespace }}", secret: "{{ .SecretName }}", context: "{{ .Context }}"},
			annotations: {contact: the platform team}}}`)

		output := s.output("demo-eu-west")
		assert.Equal(t, cluster.Server+"/proxied", string(output.Data["server"]))
		assert.Equal(t, "demo-project", string(output.Data["project"]))
		assert.Subset(t, output.Labels, map[string]string{"from": s.home, "secret": "demo-kubeconfig", "context": "admin"})
		assert.Equal(t, "the platform team", output.Annotations["contact"])
		assert.NotContains(t, output.Labels, "region", "no label is copied unless asked for")
	})

	run(t, "what leaves the spec leaves the output", func(t *testing.T, s *scene) {
		r := s.register(`{cluster: {labels: {env: prod}, annotations: {note: x}}, argocd: {project: team, shard: 1, namespaces: [apps]}}`)

		s.patch(r.sync, `spec: {cluster: null, argocd: {project: null, shard: null, namespaces: null}}`)
		s.awaitEntry(r.sync, r.source, v1alpha1.ReasonRegistered)
		output := s.output("demo")
		assert.NotContains(t, output.Labels, "env")
		assert.NotContains(t, output.Annotations, "note")
		for _, key := range []string{"project", "shard", "namespaces"} {
			assert.NotContains(t, output.Data, key)
		}
	})

	run(t, "a new argocd.namespace moves the output", func(_ *testing.T, s *scene) {
		r := s.register(`deletion: {gracePeriod: 0s}`)

		s.argocd = s.namespace("argocd")
		s.patch(r.sync, `spec: {argocd: {namespace: %s}}`, s.argocd)
		s.awaitToken("demo", r.cluster.Token)
		s.awaitGone(r.output)
	})

	run(t, "a cluster keeps its first name until the output is deleted", func(t *testing.T, s *scene) {
		r := s.register(`deletion: {gracePeriod: 0s}`)

		s.patch(r.sync, `spec: {cluster: {name: "new-{{ .Name }}"}}`)
		entry := s.awaitEntry(r.sync, r.source, v1alpha1.ReasonRenameRefused)
		assert.Equal(t, "demo", entry.Name)
		assert.Contains(t, entry.Message, "new-demo")
		s.awaitNotReady(r.sync, v1alpha1.ReasonRenameRefused)

		rotated := r.cluster.withNewToken()
		s.rewrite(r.source, rotated.String())
		assert.Equal(t, "demo", string(s.awaitToken("demo", rotated.Token).Data["name"]))

		s.delete(r.output)
		s.awaitEntry(r.sync, r.source, v1alpha1.ReasonRegistered)
		assert.Equal(t, []string{"cluster-new-demo"}, s.outputNames())
	})
}
