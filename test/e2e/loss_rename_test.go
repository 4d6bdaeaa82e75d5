package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestRenameOnRequest(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	r := env.registerRecreated(`cluster: {labels: {env: prod}}`)
	app := env.createDeletedApplication("demo")
	env.patch(r.sync, `spec: {cluster: {name: "eu-{{ .Name }}"}}`)
	assert.Contains(t, env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRenameRefused).Message, "kubeferry.dev/rename-to=eu-demo")

	t.Log("the cluster is hidden from Argo CD, and gets no new Secret while an Application is being deleted")
	env.patch(r.output, `metadata: {annotations: {kubeferry.dev/rename-to: eu-demo, kubeferry.dev/accept-from: team}}`)
	env.awaitLabel(secretTypeLabel, "")
	env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonPending)
	env.awaitRegistrationSync()
	assert.Equal(t, []string{"cluster-demo"}, env.outputNames())

	t.Log("then the new Secret replaces the old one, with what others had added")
	env.patch(app, `metadata: {finalizers: null}`)
	env.awaitGone(r.output)
	assert.Equal(t, "eu-demo", env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered).Name)
	renamed := env.awaitClusterSecret("eu-demo")
	assert.Subset(t, renamed.Labels, map[string]string{secretTypeLabel: "cluster", "env": "prod"})
	assert.Subset(t, renamed.Annotations, map[string]string{v1alpha1.AnnotationAcceptFrom: "team", v1alpha1.AnnotationIncarnation: "2"})
}
