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

func TestKubeStellarConfigWithDenaturedCRD(t *testing.T) {
	t.Parallel()
	const denatured, natural = "policyreports.wgpolicyk8s.io.denatured", "policyreports.wgpolicyk8s.io"
	env := newEnv(t, "wec1", minimalEdge)
	env.hub.apply(strings.Replace(kubeStellarConfig, "edge.kubestellar.io/v2alpha1", v1alpha1.GroupVersion.String(), 1))
	env.connect("--whole-mailbox")

	env.hub.apply(crdManifest("PolicyReport", denatured, "v1alpha2"))
	env.hub.create(namespace(env.name), ``)
	env.hub.create(env.configMap("settings"), ``)
	env.hub.create(env.configMap("").renamed("default", "wec1-test"), ``)
	env.edge.awaitField(crdRef(natural), "spec.group", "wgpolicyk8s.io")
	env.edge.await(env.configMap("settings"), env.configMap("").renamed("default", "wec1-test"))
	assert.True(t, env.edge.isAbsent(crdRef(denatured)))

	report := env.ref("wgpolicyk8s.io/v1alpha2", "PolicyReport", "pol-labels")
	env.edge.create(report, `summary: {fail: 1}`)
	env.hub.awaitField(report, "summary.fail", "1")
	env.awaitCounts(4, 1)
}

func TestKindConversionInBothDirections(t *testing.T) {
	t.Parallel()
	env := newEnv(t, "inert", sharedEdge)
	env.hub.apply(crdManifest("Deployment", "deployments.apps.inert.test", "v1"))
	env.setSpec(`upSyncNamespace: edge-inert,
		downSyncedResources: [{group: apps, kind: Deployment, namespace: $name, name: till}, {kind: ConfigMap, namespace: $name, name: there}],
		upSyncedResources: [{group: apps, kind: Deployment, namespace: $name, name: "*"}],
		conversions: [{upstream: {group: apps.inert.test, kind: Deployment}, downstream: {group: apps, kind: Deployment}}]`)
	env.connect()
	const spec = `spec: {replicas: 2, selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}}`
	inert, live := env.ref("apps.inert.test/v1", "Deployment", "till"), env.ref("apps/v1", "Deployment", "till")

	env.hub.create(inert, spec)
	env.hub.awaitField(inert, "status.replicas", "2")
	env.edge.create(live.renamed(env.name, "local"), spec)
	env.hub.awaitField(inert.renamed("edge-inert", "inert.local"), "status.replicas", "2")
	assert.True(t, env.hub.isAbsent(live), "nothing runs upstream")
	assert.True(t, env.hub.isAbsent(inert.renamed("edge-inert", "inert.till")), "a downsynced object is not upsynced")

	t.Run("a new name replaces the old", func(t *testing.T) {
		env := env.forSubtest(t)
		env.hub.create(env.configMap("there"), ``)
		env.edge.await(env.configMap("there"))
		env.setSpec(`conversions: [{upstream: {group: apps.inert.test, kind: Deployment}, downstream: {group: apps, kind: Deployment}},
			{upstream: {kind: ConfigMap, name: there}, downstream: {kind: ConfigMap, name: here}}]`)
		env.edge.await(env.configMap("here"))
		env.edge.awaitGone(env.configMap("there"))
	})
	env.assertNoWrites(func() {})
	env.assertNothingForbidden()
}
