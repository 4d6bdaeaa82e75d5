package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/pki"
)

const (
	argoCDAPIVersion  = "argoproj.io/v1alpha1"
	refreshAnnotation = "argocd.argoproj.io/refresh"
)

// No Argo CD runs here, so what the operator asks of an Application stays there to be seen.
func TestOnRecreate(t *testing.T) {
	t.Parallel()

	const selfHealing, automated, manual = `{automated: {selfHeal: true}}`, `{automated: {}}`, `{}`
	newCA := pki.NewCA("new").Cert
	recreate := func(env *testEnv, r registration) {
		r.cluster.CertificateAuthorityData = newCA
		env.setKubeconfig(r.source, r.cluster.String())
		env.awaitEvent(r.sync, v1alpha1.ReasonClusterRecreated)
	}

	run(t, "by default the cluster's Applications are refreshed, and no others", func(t *testing.T, env *testEnv) {
		r := env.register(``)
		byName := env.createApplication(`name: demo`, automated)
		byServer := env.createApplication(fmt.Sprintf(`server: %q`, r.cluster.Server), manual)
		elsewhere := env.createApplication(`name: other`, selfHealing)
		otherArgoCD := newEnv(t).createApplication(`name: demo`, selfHealing)

		recreate(env, r)
		assert.NotContains(t, env.awaitRefresh(byName).Object, "operation")
		assert.NotContains(t, env.awaitRefresh(byServer).Object, "operation")
		env.awaitEvent(r.sync, v1alpha1.ReasonRedeployed)
		env.assertUnchanged(elsewhere, otherArgoCD)
	})

	run(t, "Sync also starts those that are automated but lack selfHeal", func(t *testing.T, env *testEnv) {
		r := env.register(`argocd: {onRecreate: Sync}`)
		healing, waiting, byHand := env.createApplication(`name: demo`, selfHealing), env.createApplication(`name: demo`, automated), env.createApplication(`name: demo`, manual)

		recreate(env, r)
		env.awaitEvent(r.sync, v1alpha1.ReasonRedeployed)
		assert.NotContains(t, env.awaitRefresh(healing).Object, "operation")
		assert.NotContains(t, env.awaitRefresh(byHand).Object, "operation")
		_, syncing, err := unstructured.NestedMap(env.awaitRefresh(waiting).Object, "operation", "sync")
		require.NoError(t, err)
		assert.True(t, syncing)
	})

	run(t, "None, and a new token, leave the Applications alone", func(t *testing.T, env *testEnv) {
		none, rotating, control := env, newEnv(t), newEnv(t)
		noneCluster, rotatingCluster, controlCluster := none.register(`argocd: {onRecreate: None}`), rotating.register(``), control.register(``)
		noneApp, rotatingApp, controlApp := none.createApplication(`name: demo`, automated), rotating.createApplication(`name: demo`, automated), control.createApplication(`name: demo`, automated)

		recreate(none, noneCluster)
		rotating.setKubeconfig(rotatingCluster.source, rotatingCluster.cluster.withNewToken().String())
		rotating.awaitClusterStatus(rotatingCluster.sync, rotatingCluster.source, v1alpha1.ReasonRegistered)
		recreate(control, controlCluster)
		control.awaitRefresh(controlApp)
		env.assertUnchanged(noneApp, rotatingApp)
	})
}

// createApplication creates an Application in the test's Argo CD namespace, on the shared hub.
func (env *testEnv) createApplication(destination, syncPolicy string) *unstructured.Unstructured {
	env.t.Helper()
	sharedArgoCDKinds.get(env.t)
	app := env.manifest(argoCDAPIVersion, "Application", client.ObjectKey{Namespace: env.argocdNS, Name: uniqueName("app")},
		fmt.Sprintf(`{project: default, source: {repoURL: %q}, destination: {%s}, syncPolicy: %s}`, closedPortURL, destination, syncPolicy))
	env.create(app)
	return app
}

func (env *testEnv) awaitRefresh(app *unstructured.Unstructured) *unstructured.Unstructured {
	env.t.Helper()
	current := app.DeepCopy()
	env.eventually(func(c *assert.CollectT) {
		require.NoError(c, env.hub.Client.Get(env.t.Context(), client.ObjectKeyFromObject(app), current))
		assert.Equal(c, "normal", current.GetAnnotations()[refreshAnnotation])
	})
	assert.Equal(env.t, app.Object["spec"], current.Object["spec"])
	return current
}
