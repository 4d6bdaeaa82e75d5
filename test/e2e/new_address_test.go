package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

const skipReconcileAnnotation = "argocd.argoproj.io/skip-reconcile"

// These are CEL expressions about an update of a Secret.
const (
	leavesPaused  = `"` + skipReconcileAnnotation + `" in object.metadata.annotations`
	changesPaused = `"` + skipReconcileAnnotation + `" in oldObject.metadata.annotations`
	changesServer = `object.data.server != oldObject.data.server`
)

func TestNewAddress(t *testing.T) {
	t.Parallel()

	run(t, "Argo CD's watch sees the cluster paused at the old server, and then at the new one", func(t *testing.T, env *testEnv) {
		r := env.register(``)
		ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
		defer cancel()
		versions, err := env.hub.Client.Watch(ctx, &corev1.SecretList{}, client.InNamespace(env.argocdNS))
		require.NoError(t, err)
		defer versions.Stop()
		assertNext := func(server, skip string) {
			secret, ok := (<-versions.ResultChan()).Object.(*corev1.Secret)
			require.True(t, ok, "the watch has ended")
			assert.Equal(t, server, string(secret.Data["server"]))
			assert.Equal(t, skip, secret.Annotations[skipReconcileAnnotation])
		}
		assertNext(r.cluster.Server, "")

		next := fakeCluster()
		env.setKubeconfig(r.source, next.String())
		assertNext(r.cluster.Server, "true")
		assertNext(next.Server, "")
	})

	run(t, "a policy against the annotation does not keep the new server back", func(t *testing.T, env *testEnv) {
		r := env.register(``)
		env.denySecretUpdates(leavesPaused)

		next := fakeCluster()
		env.setKubeconfig(r.source, next.String())
		assert.NotContains(t, env.awaitToken("demo", next.Token).Annotations, skipReconcileAnnotation)
	})

	run(t, "a policy against the new server does not leave the cluster paused", func(_ *testing.T, env *testEnv) {
		r := env.register(``)
		env.denySecretUpdates(changesServer)

		env.setKubeconfig(r.source, fakeCluster().String())
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonFailed)
		env.awaitOutput("demo", func(c *assert.CollectT, output *corev1.Secret) {
			assert.NotContains(c, output.Annotations, skipReconcileAnnotation)
			assert.Equal(c, r.output.Data, output.Data)
		})
	})
}

const denialPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[2]s}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [secrets]}]
  validations: [{expression: 'object.metadata.name != "%[1]s" && !(%[3]s)', message: denied by the test}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`

// denySecretUpdates has the hub deny the updates in the Argo CD namespace for which a CEL expression is true, until allow is called.
func (env *testEnv) denySecretUpdates(expression string) (allow func()) {
	env.t.Helper()
	name := uniqueName("deny")
	require.NoError(env.t, env.hub.Apply(env.t.Context(), fmt.Sprintf(denialPolicy, name, env.argocdNS, expression)))

	// A policy takes a moment to come into force. It denies every update of this Secret, which shows when it has.
	probe := newSecret(env.argocdNS, name, nil)
	env.create(probe)
	update := func() error { return env.hub.Client.Update(env.t.Context(), probe.DeepCopy(), client.DryRunAll) }
	env.eventually(func(c *assert.CollectT) { assert.ErrorContains(c, update(), "denied by the test") })
	return func() {
		env.delete(&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: name}})
		env.eventually(func(c *assert.CollectT) { assert.NoError(c, update()) })
	}
}
