//go:build interop

package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/argocd"
)

// ruleInGit leaves spec.suspend out, so setting it on the hub does not make the Application out of sync.
const ruleInGit = `
apiVersion: kubeferry.dev/v1alpha1
kind: ReplicationConfig
metadata: {name: db}
spec: {source: {name: db}, targets: [{name: copy}]}
`

const applicationOfRule = `{
	project: default,
	source: {repoURL: %q, targetRevision: HEAD, path: rules},
	destination: {name: demo, namespace: %s},
	syncPolicy: {automated: {}}}`

// Argo CD deploys a rule to the hub itself, which is registered as the cluster "demo".
func TestInteropArgoCDShowsHealth(t *testing.T) {
	t.Parallel()
	env := newPrivateEnv(t, testbed.Options{})
	env.argocdNS = argocd.Namespace
	repository, err := argocd.New(t, env.hub.Cluster).NewRepository(t.Context(), map[string]string{"rules/db.yaml": ruleInGit})
	require.NoError(t, err)
	_, err = env.hub.Kubectl(t.Context(), "-n", argocd.Namespace, "patch", "configmap", "argocd-cm", "--patch-file", argocd.HealthChecks)
	require.NoError(t, err)
	// Argo CD would otherwise watch every kind.
	env.patch(&corev1.ConfigMap{ObjectMeta: named(env.argocdNS, "argocd-cm")}, `data: {resource.inclusions: '[{apiGroups: [kubeferry.dev], kinds: ["*"], clusters: ["*"]}]'}`)
	env.registerCluster(parseKubeconfig(t, env.hub.TokenKubeconfig()), ``)

	app := env.manifest(argoCDAPIVersion, "Application", client.ObjectKey{Namespace: env.argocdNS, Name: "rules"}, fmt.Sprintf(applicationOfRule, repository, env.ns))
	env.create(app)
	awaitHealth := func(want string) {
		t.Helper()
		env.eventually(func(c *assert.CollectT) {
			require.NoError(c, env.hub.Client.Get(t.Context(), client.ObjectKeyFromObject(app), app))
			health, _, _ := unstructured.NestedString(app.Object, "status", "health", "status")
			assert.Equal(c, want, health, "%v", app.Object["status"])
		})
	}

	t.Log("the rule has no source")
	awaitHealth("Degraded")

	t.Log("the source appears")
	env.createSecret("db")
	awaitHealth("Healthy")

	t.Log("the rule is suspended")
	rule := &v1alpha1.ReplicationConfig{ObjectMeta: named(env.ns, "db")}
	env.patch(rule, `spec: {suspend: true}`)
	awaitHealth("Suspended")

	t.Log("the spec changes while the operator is down")
	require.NoError(t, env.operator.Stop())
	env.patch(rule, `spec: {suspend: null}`)
	awaitHealth("Progressing")
}
