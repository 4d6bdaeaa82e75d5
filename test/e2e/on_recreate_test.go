package e2e

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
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

	run(t, "Sync has Argo CD forget the last sync of those that it would leave OutOfSync", func(t *testing.T, env *testEnv) {
		r := env.register(`argocd: {onRecreate: Sync}`)
		syncedOnce := func(syncPolicy, phase string) *unstructured.Unstructured {
			app := env.createApplication(`name: demo`, syncPolicy)
			env.patch(app, `status: {operationState: {phase: %s, startedAt: "2030-01-01T00:00:00Z", operation: {}}}`, phase)
			return app
		}
		blocked := []*unstructured.Unstructured{syncedOnce(automated, "Succeeded"), syncedOnce(selfHealing, "Failed")}
		others := []*unstructured.Unstructured{syncedOnce(selfHealing, "Succeeded"), syncedOnce(manual, "Succeeded")}

		recreate(env, r)
		for _, app := range slices.Concat(others, blocked) {
			env.awaitRefresh(app)
			env.patch(app, `{metadata: {annotations: null}, status: {sync: {status: OutOfSync}}}`)
		}
		for _, app := range blocked {
			env.eventually(func(c *assert.CollectT) {
				require.NoError(c, env.hub.Client.Get(t.Context(), client.ObjectKeyFromObject(app), app))
				assert.NotContains(c, app.Object["status"], "operationState")
			})
			assert.NotContains(t, app.Object, "operation")
		}
		env.assertUnchanged(others[0], others[1])
	})

	run(t, "a cluster that starts to answer has its Applications refreshed, unless it is None", func(t *testing.T, env *testEnv) {
		workload := sharedWorkload.get(t)
		login, relay := parseKubeconfig(t, workload.TokenKubeconfig()), relayTo(t.Context(), strings.TrimPrefix(workload.Server(), "https://"))
		var answers atomic.Bool
		login.Server = new(connectionCounter).listen(t, func(conn net.Conn) {
			if answers.Load() {
				relay(conn)
			}
		})
		none := newEnv(t)
		r, noneCluster := env.registerCluster(login, ``), none.registerCluster(login, `argocd: {onRecreate: None}`)
		app, noneApp := env.createApplication(`name: demo`, automated), none.createApplication(`name: demo`, automated)
		env.awaitReachable(r.sync, false)
		none.awaitReachable(noneCluster.sync, false)
		env.assertUnchanged(app)

		answers.Store(true)
		env.awaitRefresh(app)
		assert.Contains(t, env.awaitEvent(r.sync, v1alpha1.ReasonRedeployed).Note, "has started to answer")
		none.awaitReachable(noneCluster.sync, true)
		none.awaitRegistrationSync()
		none.assertUnchanged(noneApp)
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
