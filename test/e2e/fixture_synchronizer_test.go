package e2e

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

const secretTypeLabel = "argocd.argoproj.io/secret-type"

// registration is the cluster "demo", and the objects that have to do with it.
type registration struct {
	cluster kubeconfig
	sync    *v1alpha1.SecretSynchronizer
	source  *corev1.Secret
	output  *corev1.Secret
}

// register creates a synchronizer and the source of a fake cluster, and waits until it is registered as "demo".
func (env *testEnv) register(spec string, args ...any) registration {
	env.t.Helper()
	return env.registerCluster(fakeCluster(), spec, args...)
}

// registerCluster is register for a given cluster.
func (env *testEnv) registerCluster(cluster kubeconfig, spec string, args ...any) registration {
	env.t.Helper()
	r := registration{cluster: cluster, source: env.createKubeconfigSecret("kubeconfig-demo", cluster), sync: env.createSynchronizer(spec, args...)}
	env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered)
	r.output = env.awaitClusterSecret("demo")
	return r
}

// createSynchronizer creates a SecretSynchronizer in env.ns. The spec is a format string for YAML.
func (env *testEnv) createSynchronizer(spec string, args ...any) *v1alpha1.SecretSynchronizer {
	env.t.Helper()
	manifest := env.synchronizerManifest(fmt.Sprintf(spec, args...))
	env.create(manifest)
	sync := &v1alpha1.SecretSynchronizer{}
	require.NoError(env.t, runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, sync))
	return sync
}

// synchronizerManifest sends the outputs to the test's Argo CD namespace, unless spec names one.
func (env *testEnv) synchronizerManifest(spec string) *unstructured.Unstructured {
	env.t.Helper()
	key := client.ObjectKey{Namespace: env.ns, Name: uniqueName("clusters")}
	manifest := env.manifest(v1alpha1.GroupVersion.String(), v1alpha1.KindSecretSynchronizer, key, spec)
	if _, named, _ := unstructured.NestedString(manifest.Object, "spec", "argocd", "namespace"); !named {
		require.NoError(env.t, unstructured.SetNestedField(manifest.Object, env.argocdNS, "spec", "argocd", "namespace"))
	}
	return manifest
}

// createKubeconfigSecret creates a kubeconfig Secret in env.ns.
func (env *testEnv) createKubeconfigSecret(name string, cluster kubeconfig) *corev1.Secret {
	env.t.Helper()
	secret := kubeconfigSecret(env.ns, name, cluster)
	env.create(secret)
	return secret
}

// setKubeconfig replaces the kubeconfig in a source.
func (env *testEnv) setKubeconfig(source *corev1.Secret, kubeconfig string) {
	env.t.Helper()
	env.setData(source, map[string]string{"kubeconfig": kubeconfig})
}

// awaitClusterSecret waits for the cluster Secret of a cluster.
func (env *testEnv) awaitClusterSecret(cluster string) *corev1.Secret {
	env.t.Helper()
	return env.awaitSecret(env.argocdNS, "cluster-"+cluster)
}

func (env *testEnv) awaitOutput(cluster string, check func(*assert.CollectT, *corev1.Secret)) *corev1.Secret {
	env.t.Helper()
	return env.awaitSecret(env.argocdNS, "cluster-"+cluster, check)
}

func (env *testEnv) awaitToken(cluster, token string) *corev1.Secret {
	env.t.Helper()
	return env.awaitOutput(cluster, func(c *assert.CollectT, output *corev1.Secret) {
		assert.Contains(c, string(output.Data["config"]), token)
	})
}

// outputNames lists the Secrets in the test's Argo CD namespace, in order.
func (env *testEnv) outputNames() []string {
	env.t.Helper()
	return env.secretNames(env.argocdNS)
}

// awaitStatus waits for a status of the current generation that passes check, and brings sync up to date.
func (env *testEnv) awaitStatus(sync *v1alpha1.SecretSynchronizer, check func(*assert.CollectT, v1alpha1.SecretSynchronizerStatus)) {
	env.t.Helper()
	var current v1alpha1.SecretSynchronizer
	env.eventually(func(c *assert.CollectT) {
		current = v1alpha1.SecretSynchronizer{}
		require.NoError(c, env.hub.Client.Get(env.t.Context(), client.ObjectKeyFromObject(sync), &current))
		require.Equal(c, current.Generation, current.Status.ObservedGeneration, "observedGeneration")
		check(c, current.Status)
	})
	*sync = current
}

// awaitClusterStatus waits until the status gives a reason for exactly this version of a source.
func (env *testEnv) awaitClusterStatus(sync *v1alpha1.SecretSynchronizer, source *corev1.Secret, reason v1alpha1.Reason) (entry v1alpha1.ClusterStatus) {
	env.t.Helper()
	env.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
		i := slices.IndexFunc(status.Clusters, func(entry v1alpha1.ClusterStatus) bool {
			return entry.Source == keyOf(source) && entry.Reason == reason &&
				(entry.SourceVersion == source.ResourceVersion || reason == v1alpha1.ReasonSourceGone)
		})
		require.GreaterOrEqual(c, i, 0, "no %s for %s at version %s in %+v", reason, keyOf(source), source.ResourceVersion, status)
		entry = status.Clusters[i]
	})
	return entry
}

func (env *testEnv) awaitRegistered(sync *v1alpha1.SecretSynchronizer, count int32) {
	env.t.Helper()
	env.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
		assert.Equal(c, count, status.Registered, "%+v", status)
	})
}

// awaitReachable waits until the probes of all the synchronizer's clusters have this result.
func (env *testEnv) awaitReachable(sync *v1alpha1.SecretSynchronizer, reachable bool) {
	env.t.Helper()
	env.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
		require.NotEmpty(c, status.Clusters)
		for _, entry := range status.Clusters {
			assert.Equal(c, &reachable, entry.Reachable, "%+v", entry)
		}
	})
}

func (env *testEnv) awaitReady(sync *v1alpha1.SecretSynchronizer) metav1.Condition {
	env.t.Helper()
	return env.awaitCondition(sync, func(ready metav1.Condition) bool { return ready.Status == metav1.ConditionTrue })
}

func (env *testEnv) awaitNotReady(sync *v1alpha1.SecretSynchronizer, reason v1alpha1.Reason) metav1.Condition {
	env.t.Helper()
	return env.awaitCondition(sync, func(ready metav1.Condition) bool {
		return ready.Status == metav1.ConditionFalse && ready.Reason == string(reason)
	})
}

func (env *testEnv) awaitCondition(sync *v1alpha1.SecretSynchronizer, wanted func(ready metav1.Condition) bool) metav1.Condition {
	env.t.Helper()
	env.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
		ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		assert.True(c, ready != nil && wanted(*ready), "Ready is %+v", ready)
	})
	return *meta.FindStatusCondition(sync.Status.Conditions, v1alpha1.ConditionReady)
}
