//go:build interop

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/argocd"
)

const pruningApplication = `{
	project: default,
	source: {repoURL: %q, targetRevision: HEAD, path: %s},
	destination: {name: demo, namespace: default},
	syncPolicy: {automated: {prune: true, selfHeal: %t}}}`

// Each step builds on the one before. Argo CD's periodic resync is an hour away, so only kubeferry can make it deploy.
func TestInteropArgoCDFollowsACluster(t *testing.T) {
	t.Parallel()
	const healing, waiting, held = "with-self-heal", "without-self-heal", "held"
	configMap := func(name string) string { return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\n" }

	env, workload := newPrivateEnv(t, testbed.Options{}), testbed.NewCluster(t, testbed.Options{NoAudit: true})
	env.argocdNS = argocd.Namespace
	argoCD := argocd.New(t, env.hub.Cluster)
	repository, err := argoCD.NewRepository(t.Context(), map[string]string{healing + "/a.yaml": configMap(healing), waiting + "/a.yaml": configMap(waiting)})
	require.NoError(t, err)
	object := func(kind, name, spec string) *unstructured.Unstructured {
		return env.manifest(argoCDAPIVersion, kind, client.ObjectKey{Namespace: env.argocdNS, Name: name}, spec)
	}
	awaitBothSynced := func() {
		env.awaitDeployed(workload, healing, waiting)
		env.awaitIdleApplication(healing, "Synced", "Succeeded")
		env.awaitIdleApplication(waiting, "Synced", "Succeeded")
	}
	// recreate returns once Argo CD is seen to dial the old port. The operator's probes are too few to account for so many dials.
	recreate := func() *oldAddress {
		server := workload.Server()
		require.NoError(t, workload.Recreate(t.Context(), testbed.NewPort))
		old := env.listenAtOldAddress(server)
		old.awaitDials(200)
		return old
	}

	t.Log("a cluster whose kubeconfig came first is deployed to when it starts to answer")
	workload.StopAPIServer()
	r := env.registerCluster(parseKubeconfig(t, workload.TokenKubeconfig()), `argocd: {onRecreate: Sync}`)
	env.awaitReachable(r.sync, false)
	for name, selfHeal := range map[string]bool{healing: true, waiting: false} {
		env.create(object("Application", name, fmt.Sprintf(pruningApplication, repository, name, selfHeal)))
		env.awaitIdleApplication(name, "Unknown", "")
	}
	require.NoError(t, workload.StartAPIServer(t.Context()))
	awaitBothSynced()

	t.Log("on a new address it gets Argo CD's own automated syncs, also after a failed one, and the old address is left alone")
	old := recreate()
	env.patch(object("Application", healing, `{}`), `status: {operationState: {phase: Failed}}`)
	env.setKubeconfig(r.source, string(workload.TokenKubeconfig()))
	awaitBothSynced()
	old.awaitNoMoreDials()
	for _, name := range []string{healing, waiting} {
		operation := env.awaitIdleApplication(name, "Synced", "Succeeded").Status.OperationState.Operation
		assert.True(t, operation.InitiatedBy.Automated, name)
		assert.True(t, operation.Sync.Prune, name)
		assert.Equal(t, 5, operation.Retry.Limit, name)
	}

	t.Log("the same holds if the operator is killed between its two writes")
	allow := env.denySecretUpdates(changesPaused)
	old = recreate()
	env.setKubeconfig(r.source, string(workload.TokenKubeconfig()))
	env.awaitOutput("demo", func(c *assert.CollectT, output *corev1.Secret) {
		assert.Contains(c, output.Annotations, skipReconcileAnnotation)
	})
	env.operator.Kill()
	allow()
	require.NoError(t, env.operator.Restart(t.Context()))
	awaitBothSynced()
	old.awaitNoMoreDials()
	assert.NotContains(t, env.awaitClusterSecret("demo").Annotations, skipReconcileAnnotation)

	t.Log("a sync window that allows manual syncs holds a commit back when only the address of the cluster changes")
	project := object("AppProject", "default", `{}`)
	env.patch(project, `spec: {syncWindows: [{kind: deny, schedule: "* * * * *", duration: 1h, applications: ["*"], manualSync: true}]}`)
	require.NoError(t, argoCD.Commit(t.Context(), repository, map[string]string{waiting + "/b.yaml": configMap(held)}))
	relayed := parseKubeconfig(t, workload.TokenKubeconfig())
	relayed.Server = new(connectionCounter).listen(t, relayTo(t.Context(), strings.TrimPrefix(workload.Server(), "https://")))
	env.setKubeconfig(r.source, relayed.String())
	refresh := func() {
		env.patch(object("Application", waiting, `{}`), `metadata: {annotations: {%s: normal}}`, refreshAnnotation)
	}
	env.awaitIdleApplication(waiting, "OutOfSync", "")
	refresh()
	env.awaitIdleApplication(waiting, "OutOfSync", "")
	err = workload.Client.Get(t.Context(), client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: held}, &corev1.ConfigMap{})
	assert.True(t, apierrors.IsNotFound(err), "the commit is deployed (%v)", err)

	t.Log("and Argo CD deploys it once the window has gone")
	env.patch(project, `spec: {syncWindows: null}`)
	refresh()
	env.awaitDeployed(workload, held)
}

// applicationState is what the test reads of an Application.
type applicationState struct {
	Operation *struct{} `json:"operation"`
	Status    struct {
		Sync struct {
			Status string `json:"status"`
		} `json:"sync"`
		OperationState struct {
			Phase     string `json:"phase"`
			Operation struct {
				InitiatedBy struct {
					Automated bool `json:"automated"`
				} `json:"initiatedBy"`
				Sync struct {
					Prune bool `json:"prune"`
				} `json:"sync"`
				Retry struct {
					Limit int `json:"limit"`
				} `json:"retry"`
			} `json:"operation"`
		} `json:"operationState"`
	} `json:"status"`
}

// awaitIdleApplication waits until an Application has a sync status and a phase of its last sync, with no refresh or sync to come.
func (env *testEnv) awaitIdleApplication(name, status, phase string) (state applicationState) {
	env.t.Helper()
	app := env.manifest(argoCDAPIVersion, "Application", client.ObjectKey{Namespace: env.argocdNS, Name: name}, `{}`)
	env.eventually(func(c *assert.CollectT) {
		state = applicationState{}
		require.NoError(c, env.hub.Client.Get(env.t.Context(), client.ObjectKeyFromObject(app), app))
		require.NoError(c, runtime.DefaultUnstructuredConverter.FromUnstructured(app.Object, &state))
		assert.NotContains(c, app.GetAnnotations(), refreshAnnotation)
		assert.Nil(c, state.Operation)
		assert.Equal(c, status, state.Status.Sync.Status, "%v", app.Object["status"])
		assert.Equal(c, phase, state.Status.OperationState.Phase)
	})
	return state
}
