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
func (s *scene) register(spec string, args ...any) registration {
	s.t.Helper()
	return s.registerCluster(fakeCluster(), spec, args...)
}

// registerCluster is register for a given cluster.
func (s *scene) registerCluster(cluster kubeconfig, spec string, args ...any) registration {
	s.t.Helper()
	r := registration{cluster: cluster, source: s.source("kubeconfig-demo", cluster), sync: s.synchronizer(spec, args...)}
	s.awaitEntry(r.sync, r.source, v1alpha1.ReasonRegistered)
	r.output = s.output("demo")
	return r
}

// synchronizer creates a SecretSynchronizer in the scene's home. The spec is a format that gives YAML.
func (s *scene) synchronizer(spec string, args ...any) *v1alpha1.SecretSynchronizer {
	s.t.Helper()
	manifest := s.synchronizerManifest(fmt.Sprintf(spec, args...))
	s.create(manifest)
	sync := &v1alpha1.SecretSynchronizer{}
	require.NoError(s.t, runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, sync))
	return sync
}

// synchronizerManifest sends the outputs to the scene's Argo CD namespace, unless spec names one.
func (s *scene) synchronizerManifest(spec string) *unstructured.Unstructured {
	s.t.Helper()
	key := client.ObjectKey{Namespace: s.home, Name: uniqueName("clusters")}
	manifest := s.manifest(v1alpha1.GroupVersion.String(), v1alpha1.KindSecretSynchronizer, key, spec)
	if _, named, _ := unstructured.NestedString(manifest.Object, "spec", "argocd", "namespace"); !named {
		require.NoError(s.t, unstructured.SetNestedField(manifest.Object, s.argocd, "spec", "argocd", "namespace"))
	}
	return manifest
}

// source creates a kubeconfig Secret in the scene's home.
func (s *scene) source(name string, cluster kubeconfig) *corev1.Secret {
	s.t.Helper()
	secret := kubeconfigSecret(s.home, name, cluster)
	s.create(secret)
	return secret
}

// rewrite replaces the kubeconfig in a source.
func (s *scene) rewrite(source *corev1.Secret, kubeconfig string) {
	s.t.Helper()
	s.setData(source, map[string]string{"kubeconfig": kubeconfig})
}

// output waits for the cluster Secret of a cluster.
func (s *scene) output(cluster string) *corev1.Secret {
	s.t.Helper()
	return s.awaitSecret(s.argocd, "cluster-"+cluster)
}

func (s *scene) awaitOutput(cluster string, check func(*assert.CollectT, *corev1.Secret)) *corev1.Secret {
	s.t.Helper()
	return s.awaitSecret(s.argocd, "cluster-"+cluster, check)
}

func (s *scene) awaitToken(cluster, token string) *corev1.Secret {
	s.t.Helper()
	return s.awaitOutput(cluster, func(c *assert.CollectT, output *corev1.Secret) {
		assert.Contains(c, string(output.Data["config"]), token)
	})
}

// outputNames lists the Secrets in the scene's Argo CD namespace, in order.
func (s *scene) outputNames() []string {
	s.t.Helper()
	return s.secretNames(s.argocd)
}

// awaitStatus waits for a status of the current generation that passes check, and brings sync up to date.
func (s *scene) awaitStatus(sync *v1alpha1.SecretSynchronizer, check func(*assert.CollectT, v1alpha1.SecretSynchronizerStatus)) {
	s.t.Helper()
	var current v1alpha1.SecretSynchronizer
	s.eventually(func(c *assert.CollectT) {
		current = v1alpha1.SecretSynchronizer{}
		require.NoError(c, s.hub.Client.Get(s.t.Context(), client.ObjectKeyFromObject(sync), &current))
		require.Equal(c, current.Generation, current.Status.ObservedGeneration, "observedGeneration")
		check(c, current.Status)
	})
	*sync = current
}

// awaitEntry waits until the status gives a reason for this very version of a source.
func (s *scene) awaitEntry(sync *v1alpha1.SecretSynchronizer, source *corev1.Secret, reason v1alpha1.Reason) (entry v1alpha1.ClusterStatus) {
	s.t.Helper()
	s.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
		i := slices.IndexFunc(status.Clusters, func(entry v1alpha1.ClusterStatus) bool {
			return entry.Source == keyOf(source) && entry.Reason == reason &&
				(entry.SourceVersion == source.ResourceVersion || reason == v1alpha1.ReasonSourceGone)
		})
		require.GreaterOrEqual(c, i, 0, "no %s for %s at version %s in %+v", reason, keyOf(source), source.ResourceVersion, status)
		entry = status.Clusters[i]
	})
	return entry
}

func (s *scene) awaitRegistered(sync *v1alpha1.SecretSynchronizer, count int32) {
	s.t.Helper()
	s.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
		assert.Equal(c, count, status.Registered, "%+v", status)
	})
}

// awaitReachable waits until the probes of all the synchronizer's clusters have this result.
func (s *scene) awaitReachable(sync *v1alpha1.SecretSynchronizer, reachable bool) {
	s.t.Helper()
	s.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
		require.NotEmpty(c, status.Clusters)
		for _, entry := range status.Clusters {
			assert.Equal(c, &reachable, entry.Reachable, "%+v", entry)
		}
	})
}

func (s *scene) awaitReady(sync *v1alpha1.SecretSynchronizer) metav1.Condition {
	s.t.Helper()
	return s.awaitCondition(sync, func(ready metav1.Condition) bool { return ready.Status == metav1.ConditionTrue })
}

func (s *scene) awaitNotReady(sync *v1alpha1.SecretSynchronizer, reason v1alpha1.Reason) metav1.Condition {
	s.t.Helper()
	return s.awaitCondition(sync, func(ready metav1.Condition) bool {
		return ready.Status == metav1.ConditionFalse && ready.Reason == string(reason)
	})
}

func (s *scene) awaitCondition(sync *v1alpha1.SecretSynchronizer, wanted func(ready metav1.Condition) bool) metav1.Condition {
	s.t.Helper()
	s.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
		ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		assert.True(c, ready != nil && wanted(*ready), "Ready is %+v", ready)
	})
	return *meta.FindStatusCondition(sync.Status.Conditions, v1alpha1.ConditionReady)
}
