package edge

import (
	"strings"
	"testing"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestObjectsTheEdgeCannotApply(t *testing.T) {
	t.Parallel()

	t.Run("an update that a policy refuses is reported, and deletes nothing", func(t *testing.T) {
		t.Parallel()
		env := newSyncedEnv(t, "frozen", `downSyncedResources: [{kind: ConfigMap, namespace: $name, name: prices}]`)
		prices, policy := env.configMap("prices"), ref{"admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "", env.name}
		env.hub.create(prices, `data: {tea: "1"}`)
		before := env.edge.await(prices)
		env.edge.create(policy, `spec: {
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE], resourceNames: [prices]}]},
			validations: [{expression: "false", message: prices are frozen}]}`)
		env.edge.create(ref{policy.apiVersion, "ValidatingAdmissionPolicyBinding", "", env.name}, `spec: {policyName: frozen, validationActions: [Deny]}`)
		eventually(t, func(c *assert.CollectT) {
			assert.ErrorContains(c, sharedEdge.Client.Update(t.Context(), before.DeepCopy(), client.DryRunAll), "prices are frozen")
		})

		env.hub.patch(prices, `data: {tea: "2"}`)
		env.awaitProblem("prices", v1alpha1.ReasonFailed, "prices are frozen")
		assert.Equal(t, before, env.edge.get(prices))
	})

	t.Run("a field that the edge's CRD lacks is reported, and synced after the CRD is upgraded", func(t *testing.T) {
		t.Parallel()
		env := newEnv(t, "lagging", sharedEdge)
		upgraded, rule := crdManifest("Rule", "rules.lagging.test", "v1"), env.ref("lagging.test/v1", "Rule", "strict")
		env.hub.apply(upgraded)
		env.edge.apply(strings.Replace(upgraded, ", x-kubernetes-preserve-unknown-fields: true", "", 1))
		env.setSpec(`downSyncedResources: [{group: lagging.test, kind: Rule, namespace: $name, name: "*"}]`)
		env.connect()
		env.hub.create(rule, `enforce: true`)
		env.awaitProblem("strict", v1alpha1.ReasonFailed, `unknown field "enforce"`)

		env.edge.apply(upgraded)
		env.edge.awaitField(rule, "enforce", "true")
	})

	t.Run("a token Secret that a controller keeps deleting is reported, and stays once its ServiceAccount exists", func(t *testing.T) {
		t.Parallel()
		env := newSyncedEnv(t, "tokens", `downSyncedResources: [{kind: Secret, namespace: $name, name: "*"}]`)
		account, token := env.ref("v1", "ServiceAccount", "robot"), env.ref("v1", "Secret", "robot-token")
		env.hub.create(account, ``)
		env.hub.create(token, `type: kubernetes.io/service-account-token, metadata: {annotations: {kubernetes.io/service-account.name: robot}}`)
		env.awaitProblem(token.name, v1alpha1.ReasonConflict, "each time that it is made")

		env.edge.create(account, ``)
		eventually(t, func(c *assert.CollectT) {
			filled, err := env.edge.find(token)
			require.NoError(c, err)
			assert.NotEmpty(c, field(filled, "data.token"))
		})
		env.awaitCounts(1, 0)
	})

	t.Run("a conversion between scopes is refused", func(t *testing.T) {
		t.Parallel()
		env := newSyncedEnv(t, "scopes", `downSyncedResources: [{kind: ConfigMap, namespace: $name, name: scopes-made}],
			conversions: [{upstream: {kind: ConfigMap}, downstream: {kind: Namespace}}]`)
		env.hub.create(env.configMap("scopes-made"), ``)
		env.awaitProblem("scopes-made", v1alpha1.ReasonInvalidSpec, "same scope")
		assert.True(t, env.edge.isAbsent(namespace("scopes-made")))
		env.awaitKstatus(kstatus.FailedStatus)

		env.setSpec(`conversions: null`)
		env.awaitKstatus(kstatus.CurrentStatus)
	})
}

func TestServiceSync(t *testing.T) {
	t.Parallel()
	env := newSyncedEnv(t, "services", `upSyncNamespace: edge-services,
		downSyncedResources: [{kind: Service, namespace: $name, name: till}], upSyncedResources: [{kind: Endpoints, namespace: $name, name: till}]`)
	service := env.ref("v1", "Service", "till")
	env.hub.create(service, `spec: {clusterIP: None, selector: {app: till}, ports: [{port: 80}]}`)

	t.Run("its Endpoints are upsynced although they inherit its labels", func(t *testing.T) {
		env := env.forSubtest(t)
		endpoints := env.ref("v1", "Endpoints", "till").object(t, ``)
		endpoints.SetLabels(env.edge.await(service).GetLabels()) // As the endpoints controller would, which does not run here.
		require.NoError(t, sharedEdge.Client.Create(t.Context(), endpoints))
		env.hub.await(ref{"v1", "Endpoints", "edge-services", "services.till"})
	})

	t.Run("the edge may update its status but not its metadata", func(t *testing.T) {
		env := env.forSubtest(t)
		agentHubClient := env.agentHubClient()
		eventually(t, func(c *assert.CollectT) {
			forged := env.hub.get(service)
			require.NoError(c, agentHubClient.Status().Update(t.Context(), forged.DeepCopy(), client.DryRunAll))
			forged.SetAnnotations(map[string]string{"planted": "by the edge"})
			assert.ErrorContains(c, agentHubClient.Status().Update(t.Context(), forged, client.DryRunAll), "may not change metadata.annotations")
		})
	})

	t.Run("it gets a cluster IP if it stops being headless while the agent is down", func(t *testing.T) {
		env := env.forSubtest(t)
		env.edge.awaitField(service, "spec.clusterIP", corev1.ClusterIPNone)
		require.NoError(t, env.agent().Stop())
		env.hub.delete(service)
		env.hub.create(service, `spec: {selector: {app: till}, ports: [{port: 80}]}`)
		env.startAgent()
		eventually(t, func(c *assert.CollectT) {
			made, err := env.edge.find(service)
			require.NoError(c, err)
			assert.Regexp(c, `^\d`, field(made, "spec.clusterIP"))
		})
	})
}
