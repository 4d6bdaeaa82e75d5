package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/process"
)

func TestDeployment(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	var deployment appsv1.Deployment
	require.NoError(t, env.hub.Client.Get(t.Context(), client.ObjectKey{Namespace: testbed.OperatorNamespace, Name: "kubeferry"}, &deployment))
	spec := deployment.Spec.Template.Spec
	require.Len(t, spec.Containers, 1)
	container := spec.Containers[0]

	t.Run("its pod passes the restricted level, and cannot write to its root", func(t *testing.T) {
		namespace := newNamespace(uniqueName("restricted"), map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
		env.create(namespace, &corev1.ServiceAccount{ObjectMeta: named(namespace.Name, spec.ServiceAccountName)})
		admit := func(spec corev1.PodSpec) error {
			return env.hub.Client.Create(t.Context(), &corev1.Pod{ObjectMeta: named(namespace.Name, "kubeferry"), Spec: spec}, client.DryRunAll)
		}

		require.NoError(t, admit(*spec.DeepCopy()))
		assert.Equal(t, new(true), container.SecurityContext.ReadOnlyRootFilesystem)

		lax := spec.DeepCopy()
		lax.Containers[0].SecurityContext = nil
		assert.ErrorContains(t, admit(*lax), "PodSecurity", "the level is not enforced here")
	})

	t.Run("the operator answers its probes", func(t *testing.T) {
		for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
			require.NotNil(t, probe)
			_, err := process.Get(t.Context(), http.DefaultClient, env.operator.HealthURL()+probe.HTTPGet.Path)
			assert.NoError(t, err)
		}
	})
}
