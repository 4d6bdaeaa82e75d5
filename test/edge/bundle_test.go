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

// engineSpec lists things in the worst order.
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

func TestAPolicyEngine(t *testing.T) {
	t.Parallel()
	const rbac, chartObjects = "rbac.authorization.k8s.io/v1", 15
	s := newSite(t, "engine", shop)
	var (
		policy     = s.ref("engine.test/v1", "Policy", "require-labels")
		deployment = s.ref("apps/v1", "Deployment", "engine")
		job        = s.ref("batch/v1", "Job", "migrate")
		webhooks   = ref{"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "engine"}
	)
	s.configure(engineSpec)
	s.connect()
	assert.Contains(t, s.awaitProblem("*", v1alpha1.ReasonPending).Message, "does not serve")

	// As Helm does it: the CRDs, and once those are served the rest. The agent then meets all of it at once.
	require.NoError(t, s.agent().Stop())
	port, err := process.FreePort()
	require.NoError(t, err)
	s.hub.apply(crd("Policy", "policies.engine.test", "v1") + "---" + crd("PolicyReport", "policyreports.engine.test", "v1"))
	eventually(t, func(c *assert.CollectT) { assert.True(c, s.hub.lacks(policy)) })
	s.hub.apply(strings.ReplaceAll(engineChart, "$webhook", process.Address(port)))
	s.startAgent()

	t.Run("it lands whole, with the webhook last", func(t *testing.T) {
		s := s.in(t)
		s.awaitCounts(chartObjects, 0)
		s.edge.await(policy, deployment, job, webhooks, s.configMap("engine"), s.ref("v1", "Service", "engine"), s.ref("v1", "ServiceAccount", "engine"),
			s.ref(rbac, "Role", "leases"), s.ref(rbac, "RoleBinding", "leases"), ref{rbac, "ClusterRoleBinding", "", "engine"})
		s.edge.awaitField(namespace("engine"), "metadata.labels.app", "engine")
		s.edge.awaitField(ref{rbac, "ClusterRole", "", "engine"}, "rules", "[map[apiGroups:[engine.test] resources:[*] verbs:[*]]]")
		_, onEdge := s.writes()
		created := onEdge.Where(func(r testbed.Request) bool { return r.Verb == "create" })
		assert.Equal(t, "validatingwebhookconfigurations", created[len(created)-1].Resource)
		assert.Empty(t, slices.Concat(onEdge.For("pods"), onEdge.For("replicasets")), "the edge's own controllers make these")
	})

	t.Run("the Policy's status shows upstream", func(t *testing.T) {
		s := s.in(t)
		s.edge.patchStatus(policy, `ready: true`)
		s.hub.awaitField(policy, "status.ready", "true")
	})

	t.Run("a PolicyReport shows upstream, follows changes, and goes", func(t *testing.T) {
		s := s.in(t)
		report := s.ref("engine.test/v1", "PolicyReport", "pol-require-labels")
		upstream := report.at("edge-engine", "engine.pol-require-labels")
		s.edge.create(report, `summary: {fail: 1, warn: 1}`)
		assert.Equal(t, s.name, s.hub.awaitField(upstream, "summary.fail", "1").GetLabels()[v1alpha1.LabelEdge])
		s.edge.patch(report, `summary: {fail: 2, warn: null}`)
		s.hub.awaitField(upstream, "summary", "map[fail:2]")
		s.edge.patchStatus(report, `scanned: true`)
		s.hub.awaitField(upstream, "status.scanned", "true")
		s.hub.remove(upstream)
		s.hub.awaitField(upstream, "status.scanned", "true")
		s.edge.remove(report)
		s.hub.awaitGone(upstream)
		s.edge.create(report, `summary: {fail: 0}`)
		s.awaitCounts(chartObjects, 1)
	})

	t.Run("an upgrade takes out what the chart has dropped", func(t *testing.T) {
		s := s.in(t)
		s.hub.patch(deployment, `spec: {template: {spec: {containers: [{name: engine, image: "engine:2", env: [{name: MODE, value: audit}]}]}}}`)
		upgraded := s.edge.awaitField(deployment, "status.observedGeneration", "2")
		assert.Contains(t, field(upgraded, "spec.template"), "engine:2")
		assert.NotContains(t, field(upgraded, "spec.template"), "DEBUG")
		s.hub.awaitField(deployment, "status.replicas", "2")
		s.edge.awaitField(deployment, "status.replicas", "2")
	})

	t.Run("a status that something else writes upstream is left to it", func(t *testing.T) {
		s := s.in(t)
		s.edge.finishPods(job)
		s.awaitStatus(func(c *assert.CollectT, status v1alpha1.EdgeSyncConfigStatus) { assert.Len(c, status.FinishedJobs, 1) })
		s.hub.patchStatus(policy, `checked: upstream`)
		s.assertQuiet(func() { s.edge.patchStatus(policy, `ready: false`) })
		assert.Equal(t, "map[checked:upstream ready:true]", field(s.hub.get(policy), "status"))
	})

	t.Run("a finished Job that is cleaned up does not run again, and a restart writes nothing", func(t *testing.T) {
		s := s.in(t)
		s.assertQuiet(func() {
			s.edge.remove(job)
			require.NoError(t, s.agent().Stop())
			s.startAgent()
			s.awaitHeartbeats(2)
			s.awaitCounts(chartObjects, 1)
		})
		assert.True(t, s.edge.lacks(job))
	})

	t.Run("the agent is refused nothing, and its pod passes the restricted standard", func(t *testing.T) {
		s := s.in(t)
		s.assertNothingForbidden()
		s.edge.awaitField(deployment.at(s.agentNamespace(), "kubeferry-agent"), "status.replicas", "1")
	})
}

// finishPods does a kubelet's job.
func (a admin) finishPods(job ref) {
	a.t.Helper()
	a.awaitField(job, "status.active", "1")
	var pods corev1.PodList
	require.NoError(a.t, a.Client.List(a.t.Context(), &pods, client.InNamespace(job.namespace), client.MatchingLabels{"job-name": job.name}))
	for _, pod := range pods.Items {
		a.patchStatus(ref{"v1", "Pod", pod.Namespace, pod.Name}, `phase: Succeeded`)
	}
}
