package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/argocd"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// The statuses are the operator's own, and are judged by kstatus and by Argo CD's command line. The reply to a write shows the
// resource as it is before the operator has seen that write. The edge agent's status is judged in test/edge.
func TestHealth(t *testing.T) {
	t.Parallel()

	run(t, "a new resource of every kind is in progress", func(t *testing.T, env *testEnv) {
		specs := map[string]string{
			v1alpha1.KindSecretSynchronizer:      `argocd: {namespace: ` + env.argocdNS + `}`,
			v1alpha1.KindReplicationConfig:       `{source: {name: db}, targets: [{name: copy}]}`,
			v1alpha1.KindReplicationSourceConfig: `{sources: [{name: db}], allowedNamespaces: []}`,
			v1alpha1.KindReplicationTargetConfig: `{source: {name: db}, targets: [{name: copy}]}`,
			v1alpha1.KindServiceAccountImport:    `{clusterName: nowhere, namespace: default, name: default}`,
			v1alpha1.KindEdgeSyncConfig:          `{}`,
		}
		for list := range testbed.Scheme.KnownTypes(v1alpha1.GroupVersion) {
			if kind, isList := strings.CutSuffix(list, "List"); isList {
				require.Contains(t, specs, kind)
				resource := env.createRule(kind, "%s", specs[kind])
				env.assertHealth(resource, kstatus.InProgressStatus, "Progressing", "Waiting for kubeferry")
				env.delete(resource)
			}
		}
	})

	run(t, "health follows the Ready condition of the current spec", func(_ *testing.T, env *testEnv) {
		rule := env.createPushRule(`{source: {name: db}, targets: [{name: copy}]}`)
		env.awaitReadyReason(rule, v1alpha1.ReasonSourceGone)
		env.assertHealth(rule, kstatus.InProgressStatus, "Degraded", env.ns+"/db")

		env.createSecret("db")
		env.awaitReadyReason(rule, v1alpha1.ReasonReplicated)
		env.assertHealth(rule, kstatus.CurrentStatus, "Healthy", "1 of 1 copies")

		env.patch(rule, `spec: {suspend: true}`)
		env.assertHealth(rule, kstatus.InProgressStatus, "Progressing", "Waiting for kubeferry")
		env.awaitReadyReason(rule, v1alpha1.ReasonSuspended)
		env.assertHealth(rule, kstatus.InProgressStatus, "Suspended", "spec.suspend")

		// The operator reports Pending only while it is busy, which a test cannot wait for.
		rule.Object["status"].(map[string]any)["conditions"].([]any)[0].(map[string]any)["reason"] = string(v1alpha1.ReasonPending)
		env.assertHealth(rule, kstatus.InProgressStatus, "Progressing", "Pending: ")
	})

	run(t, "an invalid spec has failed until it is corrected", func(t *testing.T, env *testEnv) {
		env.createSecret("db")
		for kind, tc := range map[string]struct {
			spec, correction string
			ready            v1alpha1.Reason
		}{
			v1alpha1.KindSecretSynchronizer:      {`{argocd: {namespace: ` + env.argocdNS + `}, cluster: {name: "{{ .Name"}}`, `{cluster: null}`, v1alpha1.ReasonNoSources},
			v1alpha1.KindReplicationConfig:       {`{source: {name: db}, targets: [{namespaces: {names: ["("]}}]}`, `{targets: [{name: pushed}]}`, v1alpha1.ReasonReplicated},
			v1alpha1.KindReplicationSourceConfig: {`{sources: [{name: db}], allowedNamespaces: [{name: "("}]}`, `{allowedNamespaces: []}`, v1alpha1.ReasonGranted},
			v1alpha1.KindReplicationTargetConfig: {`{source: {name: db}}`, `{targets: [{name: pulled}]}`, v1alpha1.ReasonReplicated},
		} {
			resource := env.createRule(kind, "%s", tc.spec)
			env.awaitReadyReason(resource, v1alpha1.ReasonInvalidSpec)
			env.assertHealth(resource, kstatus.FailedStatus, "Degraded", "InvalidSpec: ")

			env.patch(resource, `spec: %s`, tc.correction)
			assertKstatus(t, resource, kstatus.InProgressStatus)
			env.awaitReadyReason(resource, tc.ready)
			assertKstatus(t, resource, kstatus.CurrentStatus)
		}
	})

	runImport(t, "an import has failed until its invalid grant is corrected", func(t *testing.T, env *importEnv) {
		env.bootstrap(env.allowFlag("pod-lister"))
		resource := env.ruleManifest(v1alpha1.KindServiceAccountImport, `{clusterName: %s, namespace: %s, name: pod-lister}`, env.cluster, env.remoteNS)
		resource.SetNamespace(env.team)
		env.create(resource)
		env.awaitReadyReason(resource, v1alpha1.ReasonImported)

		env.patch(env.linkSecret(), `metadata: {annotations: {%s: "not a grant"}}`, v1alpha1.AnnotationAllowImports)
		env.awaitReadyReason(resource, v1alpha1.ReasonInvalidSpec)
		env.assertHealth(resource, kstatus.FailedStatus, "Degraded", v1alpha1.AnnotationAllowImports)

		env.patch(env.linkSecret(), `metadata: {annotations: {%s: "%s=%s/pod-lister"}}`, v1alpha1.AnnotationAllowImports, env.team, env.remoteNS)
		env.awaitReadyReason(resource, v1alpha1.ReasonImported)
		assertKstatus(t, resource, kstatus.CurrentStatus)
	})

	run(t, "the kustomize component adds the checks to Argo CD's other settings", func(t *testing.T, env *testEnv) {
		root, err := programs.Root()
		require.NoError(t, err)
		shipped, err := os.ReadFile(filepath.Join(root, argocd.HealthChecks))
		require.NoError(t, err)
		var want, got corev1.ConfigMap
		require.NoError(t, yaml.UnmarshalStrict(shipped, &want))
		want.Data["other"] = "setting"

		dir := t.TempDir()
		require.NoError(t, os.CopyFS(filepath.Join(dir, "health"), os.DirFS(filepath.Join(root, filepath.Dir(argocd.HealthChecks)))))
		for name, content := range map[string]string{
			"kustomization.yaml": "resources: [argocd.yaml]\ncomponents: [health]\n",
			"argocd.yaml":        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: argocd-cm, namespace: argocd}\ndata: {other: setting}\n",
		} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		}
		built, err := env.hub.Kubectl(t.Context(), "kustomize", dir)
		require.NoError(t, err)
		require.NoError(t, yaml.UnmarshalStrict([]byte(built), &got))
		assert.Equal(t, want.Data, got.Data)
	})
}

// awaitReadyReason waits until Ready gives a reason for the current spec of a resource of any kind, and brings it up to date.
func (env *testEnv) awaitReadyReason(resource *unstructured.Unstructured, reason v1alpha1.Reason) {
	env.t.Helper()
	env.awaitRuleStatus(resource, func(c *assert.CollectT, status v1alpha1.ReplicationStatus) {
		ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		require.NotNil(c, ready)
		assert.EqualValues(c, reason, ready.Reason, ready.Message)
	})
}

// assertHealth checks how kstatus and Argo CD read a resource as it was last fetched, and a part of Argo CD's message.
func (env *testEnv) assertHealth(resource *unstructured.Unstructured, byKstatus kstatus.Status, byArgoCD, message string) {
	env.t.Helper()
	assertKstatus(env.t, resource, byKstatus)
	health, err := argocd.AssessHealth(env.t.Context(), resource)
	require.NoError(env.t, err)
	assert.Equal(env.t, byArgoCD, health.Status, "%s: %s", resource.GetKind(), health.Message)
	assert.Contains(env.t, health.Message, message, resource.GetKind())
}

func assertKstatus(t *testing.T, resource *unstructured.Unstructured, want kstatus.Status) {
	t.Helper()
	result, err := kstatus.Compute(resource)
	require.NoError(t, err)
	assert.Equal(t, want, result.Status, "%s: %s", resource.GetKind(), result.Message)
}
