package testbed_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/test/testbed"
)

func TestShippedManifests(t *testing.T) {
	t.Parallel()
	hub := testbed.NewHub(t, testbed.Options{Controllers: true})
	ctx := t.Context()

	t.Run("every generated CRD is installed", func(t *testing.T) {
		generated, err := filepath.Glob("../../config/crd/kubeferry.dev_*.yaml")
		require.NoError(t, err)
		var installed apiextensionsv1.CustomResourceDefinitionList
		require.NoError(t, hub.Client.List(ctx, &installed))
		assert.Len(t, installed.Items, len(generated))
	})

	t.Run("the operator's pod passes the restricted Pod Security level", func(t *testing.T) {
		var namespace corev1.Namespace
		require.NoError(t, hub.Client.Get(ctx, client.ObjectKey{Name: testbed.OperatorNamespace}, &namespace))
		require.Equal(t, "restricted", namespace.Labels["pod-security.kubernetes.io/enforce"])

		require.EventuallyWithT(t, func(t *assert.CollectT) {
			var pods corev1.PodList
			require.NoError(t, hub.Client.List(ctx, &pods, client.InNamespace(namespace.Name)))
			require.Len(t, pods.Items, 1)
			assert.Equal(t, "kubeferry:dev", pods.Items[0].Spec.Containers[0].Image)
		}, waitTimeout, pollInterval)
	})

	t.Run("the operator has the rights it needs and no more", func(t *testing.T) {
		for question, want := range map[string]string{
			"delete secrets -n anywhere":                     "yes",
			"watch namespaces":                               "yes",
			"update leases -n kubeferry-system":              "yes",
			"get crd/secretsynchronizers.kubeferry.dev":      "yes",
			"update leases -n kube-system":                   "no",
			"get crd/applications.argoproj.io":               "no",
			"update namespaces":                              "no",
			"delete namespaces":                              "no",
			"update secretsynchronizers -n kubeferry-system": "no",
			"create pods -n kubeferry-system":                "no",
		} {
			// kubectl exits 1 when the answer is no.
			answer, err := hub.Kubectl(ctx, strings.Fields("auth can-i --as "+testbed.OperatorUser+" "+question)...)
			assert.Equal(t, want, strings.TrimSpace(answer), "%s: %v", question, err)
		}
	})

	t.Run("the synchronizer samples apply as they are", func(t *testing.T) {
		_, err := hub.Kubectl(ctx, "apply", "-k", "samples")
		require.NoError(t, err)
		_, err = hub.Kubectl(ctx, "apply", "-f", "samples/replicate-to.yaml")
		require.NoError(t, err)
	})

	t.Run("uninstalling finishes", func(t *testing.T) {
		_, err := hub.Kubectl(ctx, "delete", "-k", "config/default", "--timeout="+waitTimeout.String())
		require.NoError(t, err)
	})
}
