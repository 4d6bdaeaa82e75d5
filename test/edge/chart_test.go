package edge

import (
	_ "embed"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/process"
)

//go:embed testdata/engine.yaml
var engineChart string

// engineSpec lists dependents before their dependencies, so the agent must order them itself.
const engineSpec = `upSyncNamespace: edge-engine,
	upSyncedResources: [{group: engine.test, version: v1, kind: PolicyReport, namespace: "*", name: "*"}],
	downSyncedResources: [
		{group: admissionregistration.k8s.io, version: v1, kind: ValidatingWebhookConfiguration, name: engine},
		{group: engine.test, version: v1, kind: Policy, namespace: engine, name: "*"},
		{group: batch, kind: Job, namespace: engine, name: "*"},
		{group: apps, kind: Deployment, namespace: engine, name: "*"},
		{group: apps, kind: ReplicaSet, namespace: engine, name: "*"},
		{kind: Pod, namespace: engine, name: "*"},
		{kind: Service, namespace: engine, name: "*"},
		{kind: ConfigMap, namespace: engine, name: "*"},
		{group: rbac.authorization.k8s.io, kind: RoleBinding, namespace: engine, name: "*"},
		{group: rbac.authorization.k8s.io, kind: Role, namespace: engine, name: "*"},
		{group: rbac.authorization.k8s.io, kind: ClusterRoleBinding, name: engine},
		{group: rbac.authorization.k8s.io, kind: ClusterRole, name: engine},
		{group: rbac.authorization.k8s.io, kind: ClusterRole, name: "engine:policies"},
		{kind: ServiceAccount, namespace: engine, name: "*"},
		{group: apiextensions.k8s.io, kind: CustomResourceDefinition, name: policies.engine.test},
		{group: apiextensions.k8s.io, kind: CustomResourceDefinition, name: policyreports.engine.test},
		{kind: Namespace, name: engine}]`

func TestPolicyEngineChart(t *testing.T) {
	t.Parallel()
	const rbac, chartObjects = "rbac.authorization.k8s.io/v1", 15
	env := newEnv(t, "engine", sharedEdge)
	var (
		policy     = env.ref("engine.test/v1", "Policy", "require-labels")
		deployment = env.ref("apps/v1", "Deployment", "engine")
		job        = env.ref("batch/v1", "Job", "migrate")
		webhooks   = ref{"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "engine"}
	)
	env.setSpec(engineSpec)
	env.connect()
	env.awaitProblem("*", v1alpha1.ReasonPending, "does not serve")

	// Install as Helm does: the CRDs first, then the rest. The agent is stopped so that it sees everything at once.
	require.NoError(t, env.agent().Stop())
	port, err := process.FreePort()
	require.NoError(t, err)
	env.hub.apply(crdManifest("Policy", "policies.engine.test", "v1") + "---" + crdManifest("PolicyReport", "policyreports.engine.test", "v1"))
	env.hub.apply(strings.ReplaceAll(engineChart, "$webhook", process.Address(port)))
	env.startAgent()

	t.Run("every object is synced, with the webhook configuration last", func(t *testing.T) {
		env := env.forSubtest(t)
		env.awaitCounts(chartObjects, 0)
		env.edge.await(policy, deployment, job, webhooks, env.configMap("engine"), env.ref("v1", "Service", "engine"), env.ref("v1", "ServiceAccount", "engine"),
			env.ref(rbac, "Role", "leases"), env.ref(rbac, "RoleBinding", "leases"), ref{rbac, "ClusterRoleBinding", "", "engine"})
		env.edge.awaitField(namespace("engine"), "metadata.labels.app", "engine")
		env.edge.awaitField(ref{rbac, "ClusterRole", "", "engine"}, "rules", "[map[apiGroups:[engine.test] resources:[*] verbs:[*]]]")
		_, onEdge := env.writes()
		created := onEdge.Where(func(r testbed.Request) bool { return r.Verb == "create" })
		assert.Equal(t, "validatingwebhookconfigurations", created[len(created)-1].Resource)
		assert.Empty(t, slices.Concat(onEdge.For("pods"), onEdge.For("replicasets")), "the edge's own controllers make these")
	})

	t.Run("the Policy's status shows upstream", func(t *testing.T) {
		env := env.forSubtest(t)
		env.edge.patchStatus(policy, `ready: true`)
		env.hub.awaitField(policy, "status.ready", "true")
	})

	t.Run("a PolicyReport is created, updated and deleted upstream", func(t *testing.T) {
		env := env.forSubtest(t)
		report := env.ref("engine.test/v1", "PolicyReport", "pol-require-labels")
		upstream := report.renamed("edge-engine", "engine.pol-require-labels")
		env.edge.create(report, `summary: {fail: 1, warn: 1}`)
		assert.Equal(t, env.name, env.hub.awaitField(upstream, "summary.fail", "1").GetLabels()[v1alpha1.LabelEdge])
		env.edge.patch(report, `summary: {fail: 2, warn: null}`)
		env.hub.awaitField(upstream, "summary", "map[fail:2]")
		env.edge.patchStatus(report, `scanned: true`)
		env.hub.awaitField(upstream, "status.scanned", "true")
		env.hub.delete(upstream)
		env.hub.awaitField(upstream, "status.scanned", "true")
		env.edge.delete(report)
		env.hub.awaitGone(upstream)
		env.edge.create(report, `summary: {fail: 0}`)
		env.awaitCounts(chartObjects, 1)
	})

	t.Run("an upgrade removes the fields that the chart has dropped", func(t *testing.T) {
		env := env.forSubtest(t)
		env.hub.patch(deployment, `spec: {template: {spec: {containers: [{name: engine, image: "engine:2", env: [{name: MODE, value: audit}]}]}}}`)
		upgraded := env.edge.awaitField(deployment, "status.observedGeneration", "2")
		assert.Contains(t, field(upgraded, "spec.template"), "engine:2")
		assert.NotContains(t, field(upgraded, "spec.template"), "DEBUG")
		env.hub.awaitField(deployment, "status.replicas", "2")
		env.edge.awaitField(deployment, "status.replicas", "2")
	})

	t.Run("a status that another controller writes upstream is not overwritten", func(t *testing.T) {
		env := env.forSubtest(t)
		env.edge.finishPods(job)
		env.awaitStatus(func(c *assert.CollectT, status v1alpha1.EdgeSyncConfigStatus) { assert.Len(c, status.FinishedJobs, 1) })
		env.hub.patchStatus(policy, `checked: upstream`)
		env.assertNoWrites(func() { env.edge.patchStatus(policy, `ready: false`) })
		assert.Equal(t, "map[checked:upstream ready:true]", field(env.hub.get(policy), "status"))
	})

	t.Run("a finished Job that is cleaned up does not run again, and a restart writes nothing", func(t *testing.T) {
		env := env.forSubtest(t)
		env.assertNoWrites(func() {
			env.edge.delete(job)
			require.NoError(t, env.agent().Stop())
			env.startAgent()
			env.awaitHeartbeats(2)
			env.awaitCounts(chartObjects, 1)
		})
		assert.True(t, env.edge.isAbsent(job))
	})

	t.Run("no request of the agent is forbidden, and its pod meets the restricted Pod Security level", func(t *testing.T) {
		env := env.forSubtest(t)
		env.assertNothingForbidden()
		env.edge.awaitField(deployment.renamed(env.agentNamespace(), "kubeferry-agent"), "status.replicas", "1")
	})
}

// finishPods stands in for the kubelet: it marks a Job's pods as Succeeded.
func (a adminClient) finishPods(job ref) {
	a.t.Helper()
	a.awaitField(job, "status.active", "1")
	var pods corev1.PodList
	require.NoError(a.t, a.Client.List(a.t.Context(), &pods, client.InNamespace(job.namespace), client.MatchingLabels{"job-name": job.name}))
	for _, pod := range pods.Items {
		a.patchStatus(ref{"v1", "Pod", pod.Namespace, pod.Name}, `phase: Succeeded`)
	}
}
