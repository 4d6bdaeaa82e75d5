package edge

import (
	_ "embed"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

//go:embed testdata/kubestellar.yaml
var kubeStellarConfig string

func TestAKubeStellarConfigWithADenaturedCRD(t *testing.T) {
	t.Parallel()
	const denatured, natural = "policyreports.wgpolicyk8s.io.denatured", "policyreports.wgpolicyk8s.io"
	s := newSite(t, "wec1", depot)
	s.hub.apply(strings.Replace(kubeStellarConfig, "edge.kubestellar.io/v2alpha1", v1alpha1.GroupVersion.String(), 1))
	s.connect("--whole-mailbox")

	s.hub.apply(crd("PolicyReport", denatured, "v1alpha2"))
	s.hub.create(namespace(s.name), ``)
	s.hub.create(s.configMap("settings"), ``)
	s.hub.create(s.configMap("").at("default", "wec1-test"), ``)
	s.edge.awaitField(definition(natural), "spec.group", "wgpolicyk8s.io")
	s.edge.await(s.configMap("settings"), s.configMap("").at("default", "wec1-test"))
	assert.True(t, s.edge.lacks(definition(denatured)))

	report := s.ref("wgpolicyk8s.io/v1alpha2", "PolicyReport", "pol-labels")
	s.edge.create(report, `summary: {fail: 1}`)
	s.hub.awaitField(report, "summary.fail", "1")
	s.awaitCounts(4, 1)
}

func TestAKindIsConvertedBothWays(t *testing.T) {
	t.Parallel()
	s := newSite(t, "inert", shop)
	s.hub.apply(crd("Deployment", "deployments.apps.inert.test", "v1"))
	s.configure(`upSyncNamespace: edge-inert,
		downSyncedResources: [{group: apps, kind: Deployment, namespace: $site, name: till}, {kind: ConfigMap, namespace: $site, name: there}],
		upSyncedResources: [{group: apps, kind: Deployment, namespace: $site, name: "*"}],
		conversions: [{upstream: {group: apps.inert.test, kind: Deployment}, downstream: {group: apps, kind: Deployment}}]`)
	s.connect()
	const spec = `spec: {replicas: 2, selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}}`
	inert, live := s.ref("apps.inert.test/v1", "Deployment", "till"), s.ref("apps/v1", "Deployment", "till")

	s.hub.create(inert, spec)
	s.hub.awaitField(inert, "status.replicas", "2")
	s.edge.create(live.at(s.name, "local"), spec)
	s.hub.awaitField(inert.at("edge-inert", "inert.local"), "status.replicas", "2")
	assert.True(t, s.hub.lacks(live), "nothing runs upstream")
	assert.True(t, s.hub.lacks(inert.at("edge-inert", "inert.till")), "what came down does not go up")

	t.Run("a new name replaces the old", func(t *testing.T) {
		s := s.in(t)
		s.hub.create(s.configMap("there"), ``)
		s.edge.await(s.configMap("there"))
		s.configure(`conversions: [{upstream: {group: apps.inert.test, kind: Deployment}, downstream: {group: apps, kind: Deployment}},
			{upstream: {kind: ConfigMap, name: there}, downstream: {kind: ConfigMap, name: here}}]`)
		s.edge.await(s.configMap("here"))
		s.edge.awaitGone(s.configMap("there"))
	})
	s.assertQuiet(func() {})
	s.assertNothingForbidden()
}
