package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// upperCasePolicy has the server store the value of each ConfigMap in one namespace in upper case.
const upperCasePolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
  mutations:
    - patchType: JSONPatch
      jsonPatch: {expression: '[JSONPatch{op: "replace", path: "/data/value", value: object.data.value.upperAscii()}]'}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s}`

func TestCopyThatAdmissionRewrites(t *testing.T) {
	t.Parallel()

	runWithOwnOperator(t, "is accepted, also after a restart, and still follows its source", func(t *testing.T, env *testEnv) {
		team := env.createNamespace("team")
		configMap := func(namespace, name string) *corev1.ConfigMap {
			return &corev1.ConfigMap{ObjectMeta: named(namespace, name), Data: map[string]string{"value": "one"}}
		}
		awaitValue := func(name, value string) *corev1.ConfigMap {
			return awaitObject(env, team, name, func(c *assert.CollectT, replica *corev1.ConfigMap) { assert.Equal(c, value, replica.Data["value"]) })
		}
		require.NoError(t, env.hub.Apply(t.Context(), fmt.Sprintf(upperCasePolicy, team)))
		env.eventually(func(c *assert.CollectT) {
			probe := configMap(team, "probe")
			require.NoError(c, env.hub.Client.Create(t.Context(), probe, client.DryRunAll))
			assert.Equal(c, "ONE", probe.Data["value"])
		})

		pod := podSpecWithSecret("other")
		pod.Containers[0].EnvFrom[0] = corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}}}
		deployment, source, immutable := newDeployment(team, "app", pod), configMap(env.ns, "settings"), configMap(env.ns, "frozen")
		immutable.Immutable = new(true)
		env.create(deployment, source, immutable)
		rule := env.createPushRule(`{source: {kind: ConfigMap, name: settings}, targets: [{namespace: %s}]}`, team)
		env.createPushRule(`{source: {kind: ConfigMap, name: frozen}, targets: [{namespace: %s}]}`, team)
		replica, frozen := awaitValue("settings", "ONE"), awaitValue("frozen", "ONE")
		env.awaitReplicationSync()
		env.assertUnchanged(replica, frozen)
		env.assertRestarts(0, deployment)

		require.NoError(t, env.operator.Restart(t.Context()))
		env.awaitReplicationSync()
		env.assertRestarts(0, deployment)
		assert.Equal(t, frozen.UID, awaitValue("frozen", "ONE").UID)

		env.patch(source, `data: {value: two}`)
		awaitValue("settings", "TWO")
		env.awaitRuleVersion(rule, source)
		env.awaitReplicationSync()
		env.assertRestarts(1, deployment)

		env.patch(replica, `data: {value: drifted}`)
		awaitValue("settings", "TWO")
	})
}
