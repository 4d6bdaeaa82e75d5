//go:build interop

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/argocd"
	"kubeferry.dev/kubeferry/test/testbed/crossplane"
)

// compositeShape is one way to have Crossplane write a kubeconfig Secret, with the kinds in testdata/crossplane.yaml.
type compositeShape struct {
	kind, namespace string
	// spec is YAML. NAME stands for the object's name.
	spec string
}

var (
	v1Composite = compositeShape{"LegacyCluster", "", `writeConnectionSecretToRef: {namespace: crossplane-system, name: NAME-kubeconfig}`}
	// The claim's own Secret is selected too, and its name would give the cluster another name.
	v1Claim         = compositeShape{"ClusterClaim", metav1.NamespaceDefault, `writeConnectionSecretToRef: {name: NAME-login}`}
	v2Composite     = compositeShape{"NamespacedCluster", metav1.NamespaceDefault, ``}
	nestedComposite = compositeShape{"LegacyCluster", "", `compositionRef: {name: nested}`}
	bucketComposite = compositeShape{"LegacyCluster", "", `compositionRef: {name: bucket}`}
)

// azureProviderRole stands in for the role that Crossplane's RBAC manager makes for an installed provider.
const azureProviderRole = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: provider-azure
  labels: {rbac.crossplane.io/aggregate-to-crossplane: "true"}
rules: [{apiGroups: [azure.m.upbound.io, containerservice.azure.m.upbound.io], resources: ["*"], verbs: ["*"]}]
`

// crossplaneEnv is a hub with Crossplane, and with the synchronizer of samples/synchronizer.yaml.
type crossplaneEnv struct {
	*testEnv
}

func newCrossplaneEnv(t *testing.T) crossplaneEnv {
	t.Helper()
	env := crossplaneEnv{newPrivateEnv(t, testbed.Options{Controllers: true})}
	env.argocdNS = argocd.Namespace
	env.create(newNamespace(argocd.Namespace, nil))
	require.NoError(t, env.hub.Apply(t.Context(), strings.Join([]string{
		fmt.Sprintf(schemalessCRD, "azure.m.upbound.io", "v1beta1", "ResourceGroup", "resourcegroups", "Namespaced"),
		fmt.Sprintf(schemalessCRD, "containerservice.azure.m.upbound.io", "v1beta1", "KubernetesCluster", "kubernetesclusters", "Namespaced"),
		azureProviderRole,
	}, "---")))
	crossplane.Run(t, env.hub.Cluster)

	env.kubectl("apply", "--validate=strict", "-f", "samples/synchronizer.yaml", "-f", "samples/crossplane-composition.yaml", "-f", "test/e2e/testdata/crossplane.yaml")
	env.kubectl("wait", "xrd", "--all", "--for=condition=Established", "--timeout="+waitTimeout.String())
	env.kubectl("wait", "xrd/legacyclusters.test.example.org", "--for=condition=Offered", "--timeout="+waitTimeout.String())
	require.NoError(t, env.hub.WaitForCRDs(t.Context()))

	// Only the roles of Crossplane's RBAC manager give the operator these rights.
	for _, resource := range []string{"legacyclusters.test.example.org", "namespacedclusters.test.example.org"} {
		env.eventually(func(c *assert.CollectT) {
			_, err := env.hub.Kubectl(t.Context(), "auth", "can-i", "watch", resource, "--all-namespaces", "--as="+testbed.OperatorUser)
			assert.NoError(c, err)
		})
	}
	return env
}

// run runs a parallel subtest on the same hub.
func (env crossplaneEnv) run(t *testing.T, name string, test func(*testing.T, crossplaneEnv)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t, env.in(t))
	})
}

// in returns the environment for a subtest, so that a failure is reported there.
func (env crossplaneEnv) in(t *testing.T) crossplaneEnv {
	own := *env.testEnv
	own.t = t
	return crossplaneEnv{&own}
}

func (env crossplaneEnv) kubectl(args ...string) {
	env.t.Helper()
	_, err := env.hub.Kubectl(env.t.Context(), args...)
	require.NoError(env.t, err)
}

// createComposite creates a composite or a claim, for which Crossplane writes this kubeconfig to a Secret.
func (env crossplaneEnv) createComposite(shape compositeShape, name string, cluster kubeconfig) *unstructured.Unstructured {
	env.t.Helper()
	spec := fmt.Sprintf("kubeconfig: %q\n%s", cluster, strings.ReplaceAll(shape.spec, "NAME", name))
	composite := env.manifest("test.example.org/v1", shape.kind, client.ObjectKey{Namespace: shape.namespace, Name: name}, spec)
	env.create(composite)
	return composite
}

// deleteComposite deletes a composite or a claim as kubectl delete --cascade does, and waits until it is gone.
func (env crossplaneEnv) deleteComposite(composite *unstructured.Unstructured, cascade metav1.DeletionPropagation) {
	env.t.Helper()
	orphans := cascade == metav1.DeletePropagationOrphan
	if orphans {
		// A reconcile that is under way could put back an owner reference that the garbage collector has just removed.
		env.patch(composite, `metadata: {annotations: {crossplane.io/paused: "true"}}`)
		env.kubectl("wait", composite.GetKind(), composite.GetName(), "--namespace="+composite.GetNamespace(), "--timeout="+waitTimeout.String(),
			`--for=jsonpath={.status.conditions[?(@.type=="Synced")].reason}=ReconcilePaused`)
	}
	require.NoError(env.t, env.hub.Client.Delete(env.t.Context(), composite, client.PropagationPolicy(cascade)))
	if orphans {
		env.eventually(func(c *assert.CollectT) {
			current, err := env.current(composite)
			require.NoError(c, err)
			assert.NotContains(c, current.GetFinalizers(), metav1.FinalizerOrphanDependents)
		})
		env.patch(composite, `metadata: {annotations: {crossplane.io/paused: null}}`)
	}
	env.awaitGone(composite)
}

// awaitSampleStatus waits for a status of the sample synchronizer that passes check.
func (env crossplaneEnv) awaitSampleStatus(check func(*assert.CollectT, v1alpha1.SecretSynchronizerStatus)) {
	env.t.Helper()
	env.awaitStatus(&v1alpha1.SecretSynchronizer{ObjectMeta: named(testbed.OperatorNamespace, "clusters")}, check)
}

// awaitReasons waits until the sources that hold a cluster have exactly these reasons in the sample synchronizer's status.
func (env crossplaneEnv) awaitReasons(cluster kubeconfig, want ...v1alpha1.Reason) {
	env.t.Helper()
	env.awaitSampleStatus(func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
		var reasons []v1alpha1.Reason
		for _, entry := range status.Clusters {
			if entry.Server == cluster.Server {
				reasons = append(reasons, entry.Reason)
			}
		}
		assert.ElementsMatch(c, want, reasons, "%+v", status.Clusters)
	})
}

// awaitClusterOf waits until a cluster Secret has a kubeconfig's server and token, and is not due to be deleted.
func (env crossplaneEnv) awaitClusterOf(name string, cluster kubeconfig) *corev1.Secret {
	env.t.Helper()
	return env.awaitOutput(name, func(c *assert.CollectT, output *corev1.Secret) {
		assert.Equal(c, name, string(output.Data["name"]))
		assert.Equal(c, cluster.Server, string(output.Data["server"]))
		assert.Contains(c, string(output.Data["config"]), cluster.Token)
		assert.NotContains(c, output.Annotations, v1alpha1.AnnotationDeleteAfter)
	})
}

// sourceOf returns the Secret that a cluster Secret is registered from.
func (env crossplaneEnv) sourceOf(output *corev1.Secret) *corev1.Secret {
	env.t.Helper()
	namespace, name, _ := strings.Cut(output.Annotations[v1alpha1.AnnotationSource], "/")
	return env.awaitSecret(namespace, name)
}
