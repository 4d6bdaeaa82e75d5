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
	recreate := func(s *scene, r registration) {
		r.cluster.CertificateAuthorityData = newCA
		s.rewrite(r.source, r.cluster.String())
		s.awaitEvent(r.sync, v1alpha1.ReasonClusterRecreated)
	}

	run(t, "by default the cluster's Applications are refreshed, and no others", func(t *testing.T, s *scene) {
		r := s.register(``)
		byName := s.application(`name: demo`, automated)
		byServer := s.application(fmt.Sprintf(`server: %q`, r.cluster.Server), manual)
		elsewhere := s.application(`name: other`, selfHealing)
		otherArgoCD := newScene(t).application(`name: demo`, selfHealing)

		recreate(s, r)
		assert.NotContains(t, s.awaitRefresh(byName).Object, "operation")
		assert.NotContains(t, s.awaitRefresh(byServer).Object, "operation")
		s.awaitEvent(r.sync, v1alpha1.ReasonRedeployed)
		s.assertUntouched(elsewhere, otherArgoCD)
	})

	run(t, "Sync also starts those that are automated but lack selfHeal", func(t *testing.T, s *scene) {
		r := s.register(`argocd: {onRecreate: Sync}`)
		healing, waiting, byHand := s.application(`name: demo`, selfHealing), s.application(`name: demo`, automated), s.application(`name: demo`, manual)

		recreate(s, r)
		s.awaitEvent(r.sync, v1alpha1.ReasonRedeployed)
		assert.NotContains(t, s.awaitRefresh(healing).Object, "operation")
		assert.NotContains(t, s.awaitRefresh(byHand).Object, "operation")
		_, syncing, err := unstructured.NestedMap(s.awaitRefresh(waiting).Object, "operation", "sync")
		require.NoError(t, err)
		assert.True(t, syncing)
	})

	run(t, "None, and a new token, leave the Applications alone", func(t *testing.T, s *scene) {
		none, rotating, control := s, newScene(t), newScene(t)
		noneCluster, rotatingCluster, controlCluster := none.register(`argocd: {onRecreate: None}`), rotating.register(``), control.register(``)
		noneApp, rotatingApp, controlApp := none.application(`name: demo`, automated), rotating.application(`name: demo`, automated), control.application(`name: demo`, automated)

		recreate(none, noneCluster)
		rotating.rewrite(rotatingCluster.source, rotatingCluster.cluster.withNewToken().String())
		rotating.awaitEntry(rotatingCluster.sync, rotatingCluster.source, v1alpha1.ReasonRegistered)
		recreate(control, controlCluster)
		control.awaitRefresh(controlApp)
		s.assertUntouched(noneApp, rotatingApp)
	})
}

// application creates an Application in the scene's Argo CD namespace, on the shared hub.
func (s *scene) application(destination, syncPolicy string) *unstructured.Unstructured {
	s.t.Helper()
	sharedArgoCDKinds.get(s.t)
	app := s.manifest(argoCDAPIVersion, "Application", client.ObjectKey{Namespace: s.argocd, Name: uniqueName("app")},
		fmt.Sprintf(`{project: default, source: {repoURL: %q}, destination: {%s}, syncPolicy: %s}`, nowhere, destination, syncPolicy))
	s.create(app)
	return app
}

func (s *scene) awaitRefresh(app *unstructured.Unstructured) *unstructured.Unstructured {
	s.t.Helper()
	current := app.DeepCopy()
	s.eventually(func(c *assert.CollectT) {
		require.NoError(c, s.hub.Client.Get(s.t.Context(), client.ObjectKeyFromObject(app), current))
		assert.Equal(c, "normal", current.GetAnnotations()[refreshAnnotation])
	})
	assert.Equal(s.t, app.Object["spec"], current.Object["spec"])
	return current
}
