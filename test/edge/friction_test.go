package edge

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestWhatTheEdgeWouldNotTakeAsItIs(t *testing.T) {
	t.Parallel()

	t.Run("an update that a policy refuses is reported, and deletes nothing", func(t *testing.T) {
		t.Parallel()
		s := openSite(t, "frozen", `downSyncedResources: [{kind: ConfigMap, namespace: $site, name: prices}]`)
		prices, policy := s.configMap("prices"), ref{"admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "", s.name}
		s.hub.create(prices, `data: {tea: "1"}`)
		before := s.edge.await(prices)
		s.edge.create(policy, `spec: {
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE], resourceNames: [prices]}]},
			validations: [{expression: "false", message: prices are frozen}]}`)
		s.edge.create(ref{policy.apiVersion, "ValidatingAdmissionPolicyBinding", "", s.name}, `spec: {policyName: frozen, validationActions: [Deny]}`)
		eventually(t, func(c *assert.CollectT) {
			assert.ErrorContains(c, shop.Client.Update(t.Context(), before.DeepCopy(), client.DryRunAll), "prices are frozen")
		})

		s.hub.patch(prices, `data: {tea: "2"}`)
		assert.Contains(t, s.awaitProblem("prices", v1alpha1.ReasonFailed).Message, "prices are frozen")
		assert.Equal(t, before, s.edge.get(prices))
	})

	t.Run("a field that the edge's CRD lacks is reported, and arrives once it has it", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, "lagging", shop)
		upgraded, rule := crd("Rule", "rules.lagging.test", "v1"), s.ref("lagging.test/v1", "Rule", "strict")
		s.hub.apply(upgraded)
		s.edge.apply(strings.Replace(upgraded, ", x-kubernetes-preserve-unknown-fields: true", "", 1))
		s.configure(`downSyncedResources: [{group: lagging.test, kind: Rule, namespace: $site, name: "*"}]`)
		s.connect()
		s.hub.create(rule, `enforce: true`)
		assert.Contains(t, s.awaitProblem("strict", v1alpha1.ReasonFailed).Message, `unknown field "enforce"`)

		s.edge.apply(upgraded)
		s.edge.awaitField(rule, "enforce", "true")
	})

	t.Run("what a controller keeps deleting is reported, and stays once its account has come", func(t *testing.T) {
		t.Parallel()
		s := openSite(t, "tokens", `downSyncedResources: [{kind: Secret, namespace: $site, name: "*"}]`)
		account, token := s.ref("v1", "ServiceAccount", "robot"), s.ref("v1", "Secret", "robot-token")
		s.hub.create(account, ``)
		s.hub.create(token, `type: kubernetes.io/service-account-token, metadata: {annotations: {kubernetes.io/service-account.name: robot}}`)
		assert.Contains(t, s.awaitProblem(token.name, v1alpha1.ReasonConflict).Message, "each time that it is made")

		s.edge.create(account, ``)
		eventually(t, func(c *assert.CollectT) {
			filled, err := s.edge.find(token)
			require.NoError(c, err)
			assert.NotEmpty(c, field(filled, "data.token"))
		})
		s.awaitCounts(1, 0)
	})

	t.Run("a conversion between scopes is refused", func(t *testing.T) {
		t.Parallel()
		s := openSite(t, "scopes", `downSyncedResources: [{kind: ConfigMap, namespace: $site, name: scopes-made}],
			conversions: [{upstream: {kind: ConfigMap}, downstream: {kind: Namespace}}]`)
		s.hub.create(s.configMap("scopes-made"), ``)
		assert.Contains(t, s.awaitProblem("scopes-made", v1alpha1.ReasonInvalidSpec).Message, "same scope")
		assert.True(t, s.edge.lacks(namespace("scopes-made")))
	})
}

func TestAService(t *testing.T) {
	t.Parallel()
	s := openSite(t, "services", `upSyncNamespace: edge-services,
		downSyncedResources: [{kind: Service, namespace: $site, name: till}], upSyncedResources: [{kind: Endpoints, namespace: $site, name: till}]`)
	service := s.ref("v1", "Service", "till")
	s.hub.create(service, `spec: {clusterIP: None, selector: {app: till}, ports: [{port: 80}]}`)

	t.Run("hands its labels on to its Endpoints, which go up all the same", func(t *testing.T) {
		s := s.in(t)
		endpoints := s.ref("v1", "Endpoints", "till").with(t, ``)
		endpoints.SetLabels(s.edge.await(service).GetLabels()) // As the controller does, which does not run here.
		require.NoError(t, shop.Client.Create(t.Context(), endpoints))
		s.hub.await(ref{"v1", "Endpoints", "edge-services", "services.till"})
	})

	t.Run("takes a status from the edge, and no metadata with it", func(t *testing.T) {
		s := s.in(t)
		asEdge := s.asEdge()
		eventually(t, func(c *assert.CollectT) {
			forged := s.hub.get(service)
			require.NoError(c, asEdge.Status().Update(t.Context(), forged.DeepCopy(), client.DryRunAll))
			forged.SetAnnotations(map[string]string{"planted": "by the edge"})
			assert.ErrorContains(c, asEdge.Status().Update(t.Context(), forged, client.DryRunAll), "may not change metadata.annotations")
		})
	})

	t.Run("that stops being headless while the agent is down gets an address", func(t *testing.T) {
		s := s.in(t)
		s.edge.awaitField(service, "spec.clusterIP", corev1.ClusterIPNone)
		require.NoError(t, s.agent().Stop())
		s.hub.remove(service)
		s.hub.create(service, `spec: {selector: {app: till}, ports: [{port: 80}]}`)
		s.startAgent()
		eventually(t, func(c *assert.CollectT) {
			made, err := s.edge.find(service)
			require.NoError(c, err)
			assert.Regexp(c, `^\d`, field(made, "spec.clusterIP"))
		})
	})
}
