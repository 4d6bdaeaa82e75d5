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

// everyClusterSet deploys the folder "baseline" of a repository to each cluster that has a cluster Secret.
const everyClusterSet = `{
	goTemplate: true,
	generators: [{clusters: {selector: {matchLabels: {argocd.argoproj.io/secret-type: cluster}}}}],
	template: {
		metadata: {name: "{{ .name }}"},
		spec: {
			project: default,
			source: {repoURL: %q, targetRevision: HEAD, path: baseline},
			destination: {server: "{{ .server }}", namespace: default},
			syncPolicy: {automated: {selfHeal: true}}}}}`

// A machine can run only one Crossplane, so all cases share this one.
func TestInteropCrossplane(t *testing.T) {
	t.Parallel()
	env := newCrossplaneEnv(t)
	bucket := env.createComposite(bucketComposite, "pictures", fakeCluster())
	emptySecret := env.awaitSecret(crossplane.Namespace, string(bucket.GetUID()))
	require.Empty(t, emptySecret.Data)

	t.Run("Argo CD deploys to a cluster, and again when it is recreated on another address", func(t *testing.T) {
		repository, err := argocd.New(t, env.hub.Cluster).NewRepository(t.Context(), map[string]string{
			"baseline/configmap.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: baseline}\n",
		})
		require.NoError(t, err)
		env := env.in(t)
		// Argo CD would otherwise watch every kind in every cluster.
		env.patch(&corev1.ConfigMap{ObjectMeta: named(env.argocdNS, "argocd-cm")}, `data: {resource.inclusions: '[{apiGroups: [""], kinds: [ConfigMap], clusters: ["*"]}]'}`)
		key := client.ObjectKey{Namespace: env.argocdNS, Name: "baseline"}
		env.create(env.manifest(argoCDAPIVersion, "ApplicationSet", key, fmt.Sprintf(everyClusterSet, repository)))

		env.run(t, "a composite", func(t *testing.T, env crossplaneEnv) { testCompositeIsRedeployed(t, env, v2Composite, "till") })
		env.run(t, "a claim", func(t *testing.T, env crossplaneEnv) { testCompositeIsRedeployed(t, env, v1Claim, "shop") })
	})

	t.Run("without Argo CD", func(t *testing.T) {
		for name, shape := range map[string]compositeShape{"v1": v1Composite, "claim": v1Claim, "v2": v2Composite, "nested": nestedComposite} {
			for _, cascade := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan} {
				name := name + "-" + strings.ToLower(string(cascade))
				env.run(t, name+" is followed in place", func(t *testing.T, env crossplaneEnv) { testCompositeIsFollowed(t, env, shape, name, cascade) })
			}
		}
		env.run(t, "a composite's labels are copied, and stay when it orphans its Secret", testCompositeLabels)
		env.run(t, "the sample composes a cluster that registers itself", testCrossplaneSample)
	})

	t.Log("the bucket is not listed, nothing is a problem, and the shipped roles were enough")
	env.awaitSampleStatus(func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
		assert.Zero(c, status.Problems, "%+v", status.Clusters)
		for _, entry := range status.Clusters {
			assert.NotEqual(c, keyOf(emptySecret), entry.Source)
		}
	})
	requests, err := env.hub.Requests()
	require.NoError(t, err)
	assert.NotEmpty(t, requests.For("legacyclusters"))
	assert.Empty(t, requests.Forbidden())
}

func testCompositeIsRedeployed(t *testing.T, env crossplaneEnv, shape compositeShape, name string) {
	workload := testbed.NewCluster(t, testbed.Options{})
	first := parseKubeconfig(t, workload.TokenKubeconfig())
	composite := env.createComposite(shape, name, first)
	output := env.awaitClusterOf(name, first)
	env.awaitDeployed(workload, "baseline")
	application := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: argoCDAPIVersion, Kind: "Application"}, ObjectMeta: named(env.argocdNS, name)}
	before, err := env.current(application)
	require.NoError(t, err)

	t.Log("the cluster goes with its composite, and its address is still dialled")
	env.deleteComposite(composite, metav1.DeletePropagationBackground)
	env.awaitReasons(first, v1alpha1.ReasonSourceGone)
	require.NoError(t, workload.Recreate(t.Context(), testbed.NewPort))
	oldAddress := env.listenAtOldAddress(first.Server)
	oldAddress.awaitDials(5)

	t.Log("created again, it gets the workload through the same cluster Secret and Application")
	second := parseKubeconfig(t, workload.TokenKubeconfig())
	env.createComposite(shape, name, second)
	assert.Equal(t, output.UID, env.awaitClusterOf(name, second).UID)
	env.awaitDeployed(workload, "baseline")
	after, err := env.current(application)
	require.NoError(t, err)
	assert.Equal(t, before.GetUID(), after.GetUID())
	oldAddress.awaitNoMoreDials()
}

func testCompositeIsFollowed(t *testing.T, env crossplaneEnv, shape compositeShape, name string, cascade metav1.DeletionPropagation) {
	reasons := []v1alpha1.Reason{v1alpha1.ReasonRegistered}
	if shape == v1Claim {
		reasons = append(reasons, v1alpha1.ReasonDuplicateServer)
	}
	first, second := fakeCluster(), fakeCluster()
	composite := env.createComposite(shape, name, first)
	output := env.awaitClusterOf(name, first)
	env.awaitReasons(first, reasons...)
	source := env.sourceOf(output)

	env.deleteComposite(composite, cascade)
	orphans := cascade == metav1.DeletePropagationOrphan
	if orphans && shape == v1Claim {
		t.Log("Crossplane deletes a claim's composite anyway, so only the claim's own Secret is left to delete")
		env.awaitReasons(first, v1alpha1.ReasonSourceGone, v1alpha1.ReasonDuplicateServer)
		env.delete(newSecret(shape.namespace, name+"-login", nil))
	}
	if !orphans || shape == v1Claim {
		env.awaitReasons(first, v1alpha1.ReasonSourceGone)
	}

	env.createComposite(shape, name, second)
	if orphans && shape == nestedComposite {
		t.Log("the orphaned inner composite keeps the name until it is deleted")
		env.awaitReasons(second, v1alpha1.ReasonNameConflict)
		env.awaitReasons(first, v1alpha1.ReasonRegistered)
		env.kubectl("delete", nestedComposite.kind, metav1.GetControllerOf(source).Name)
	}
	followed := env.awaitClusterOf(name, second)
	assert.Equal(t, output.UID, followed.UID)
	assert.Equal(t, "2", followed.Annotations[v1alpha1.AnnotationIncarnation])
	env.awaitReasons(second, reasons...)
	env.awaitReasons(first)
}

func testCompositeLabels(t *testing.T, env crossplaneEnv) {
	shape, cluster := v2Composite, fakeCluster()
	shape.namespace = env.ns
	sync := env.createSynchronizer(`{cluster: {copyLabels: [team]}, deletion: {gracePeriod: 0s}}`)
	composite := env.createComposite(shape, "labelled", cluster)
	env.patch(composite, `metadata: {labels: {team: red}}`)
	output := env.awaitOutput("labelled", func(c *assert.CollectT, output *corev1.Secret) { assert.Equal(c, "red", output.Labels["team"]) })

	env.deleteComposite(composite, metav1.DeletePropagationOrphan)
	env.awaitClusterStatus(sync, env.sourceOf(output), v1alpha1.ReasonOwnerMissing)
	assert.Equal(t, "red", env.awaitClusterOf("labelled", cluster).Labels["team"])
}

// No provider runs, so the test writes the Secret that the composed KubernetesCluster asks for.
func testCrossplaneSample(t *testing.T, env crossplaneEnv) {
	env.create(env.manifest("platform.example.org/v1alpha1", "WorkloadCluster", client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "demo"}, `nodes: 3`))
	composed := &unstructured.UnstructuredList{}
	composed.SetAPIVersion("containerservice.azure.m.upbound.io/v1beta1")
	composed.SetKind("KubernetesClusterList")
	env.eventually(func(c *assert.CollectT) {
		require.NoError(c, env.hub.Client.List(t.Context(), composed))
		require.Len(c, composed.Items, 1)
	})
	aks := &composed.Items[0]
	nodes, _, err := unstructured.NestedInt64(aks.Object, "spec", "forProvider", "defaultNodePool", "nodeCount")
	require.NoError(t, err)
	assert.EqualValues(t, 3, nodes)
	secretName, _, err := unstructured.NestedString(aks.Object, "spec", "writeConnectionSecretToRef", "name")
	require.NoError(t, err)

	cluster := fakeCluster()
	source := kubeconfigSecret(aks.GetNamespace(), secretName, cluster)
	source.Type, source.OwnerReferences = crossplaneSecretType, []metav1.OwnerReference{*metav1.NewControllerRef(aks, aks.GroupVersionKind())}
	env.create(source)
	env.awaitClusterOf("demo", cluster)
}
