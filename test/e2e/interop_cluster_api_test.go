//go:build interop

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/argocd"
	"kubeferry.dev/kubeferry/test/testbed/clusterapi"
)

// Cluster API writes the kubeconfig, the sample synchronizer registers it, and Argo CD deploys to every cluster whose
// Cluster has the label env=prod. Each step builds on the one before.
func TestInteropClusterAPI(t *testing.T) {
	t.Parallel()
	const app = "shop"

	env := newPrivateEnv(t, testbed.Options{Controllers: true})
	env.argocdNS = argocd.Namespace
	workload := testbed.NewCluster(t, testbed.Options{Controllers: true}) // Argo CD's deletes need a garbage collector
	clusterapi.Run(t, env.hub.Cluster)
	repository, err := argocd.New(t, env.hub.Cluster).NewRepository(t.Context(), map[string]string{
		app + "/configmap.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + app + "}\n",
	})
	require.NoError(t, err)
	// Argo CD would otherwise watch every kind.
	env.patch(&corev1.ConfigMap{ObjectMeta: named(env.argocdNS, "argocd-cm")}, `data: {resource.inclusions: '[{apiGroups: [""], kinds: [ConfigMap], clusters: ["*"]}]'}`)
	env.create(env.manifest(argoCDAPIVersion, "ApplicationSet", client.ObjectKey{Namespace: env.argocdNS, Name: app}, fmt.Sprintf(applicationSet, app, repository, true)))
	_, err = env.hub.Kubectl(t.Context(), "apply", "-f", "samples/synchronizer.yaml")
	require.NoError(t, err)
	sync := &v1alpha1.SecretSynchronizer{ObjectMeta: named(testbed.OperatorNamespace, "clusters")}

	t.Log("the sample registers a new Cluster, and takes none of its other Secrets for a kubeconfig")
	cluster := env.createCAPICluster(workload)
	cluster.awaitReason(sync, v1alpha1.ReasonRegistered)
	env.awaitReachable(sync, true)
	assert.Len(t, sync.Status.Clusters, 1)

	t.Log("with the Cluster's label copied, Argo CD deploys")
	env.patch(sync, `spec: {cluster: {copyLabels: [env]}}`)
	env.awaitDeployed(workload, app)
	output, applications := env.awaitClusterSecret("demo"), env.applicationUIDs()
	require.Len(t, applications, 1)

	t.Log("deleted and made again on another address, it gets the workload back, and the old address gets no more dials")
	env.delete(cluster.Cluster, cluster.CA)
	env.awaitGone(cluster.objects()...)
	env.awaitDeleteAfter("demo")
	oldServer := workload.Server()
	require.NoError(t, workload.Recreate(t.Context(), testbed.NewPort))
	old := env.listenAtOldAddress(oldServer)
	old.awaitDials(1)
	cluster = env.createCAPICluster(workload)
	deployed := env.awaitDeployed(workload, app)
	old.awaitNoMoreDials()

	assertNothingLost := func() {
		t.Helper()
		env.awaitRegistrationSync()
		current := env.awaitClusterSecret("demo")
		assert.Equal(t, output.UID, current.UID)
		assert.Equal(t, "prod", current.Labels["env"])
		assert.Equal(t, "2", current.Annotations[v1alpha1.AnnotationIncarnation])
		assert.Equal(t, applications, env.applicationUIDs())
		assert.Equal(t, deployed, env.awaitDeployed(workload, app))
	}
	assertNothingLost()

	t.Log("a move takes nothing away")
	cluster.moveAway()
	env.awaitDeleteAfter("demo")
	assertNothingLost()
	cluster.restore(cluster.objects()...)
	cluster.setPaused(false)
	cluster.awaitReason(sync, v1alpha1.ReasonRegistered)
	assertNothingLost()

	t.Log("nor does a restore that brings the Secret back before its Cluster")
	cluster.moveAway()
	env.awaitDeleteAfter("demo")
	cluster.kubeconfig.OwnerReferences = nil // A backup tool removes them, or the garbage collector would delete the Secret.
	cluster.restore(cluster.kubeconfig)
	cluster.awaitReason(sync, v1alpha1.ReasonOwnerMissing)
	assertNothingLost()
	cluster.restore(cluster.Cluster, cluster.Infrastructure, cluster.CA)
	cluster.awaitReason(sync, v1alpha1.ReasonRegistered)
	assertNothingLost()

	t.Log("nor does a kubeconfig that Cluster API writes again")
	env.delete(cluster.kubeconfig)
	cluster.setPaused(false)
	require.NotEmpty(t, cluster.awaitReason(sync, v1alpha1.ReasonRegistered).OwnerReferences)
	assertNothingLost()

	t.Log("nor does a Cluster that orphans its Secret, even with no grace period")
	env.patch(sync, `spec: {deletion: {gracePeriod: 0s}}`)
	require.NoError(t, env.hub.Client.Delete(t.Context(), cluster.Cluster, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	env.awaitGone(cluster.Cluster)
	require.Empty(t, cluster.awaitReason(sync, v1alpha1.ReasonOwnerMissing).OwnerReferences)
	assertNothingLost()

	t.Log("which means something, because a Cluster without the label does lose the workload")
	cluster.Cluster.SetLabels(nil)
	cluster.restore(cluster.Cluster)
	env.eventually(func(c *assert.CollectT) {
		err := workload.Client.Get(t.Context(), client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: app}, &corev1.ConfigMap{})
		assert.True(c, apierrors.IsNotFound(err), "the ConfigMap is not gone (%v)", err)
	})
}

// capiCluster is the Cluster API Cluster default/demo, and the objects that belong to it.
type capiCluster struct {
	clusterapi.Objects
	env        *testEnv
	kubeconfig *corev1.Secret
}

// createCAPICluster creates a Cluster with the label env=prod, and waits until Cluster API has written its kubeconfig.
func (env *testEnv) createCAPICluster(workload *testbed.Cluster) *capiCluster {
	env.t.Helper()
	objects := clusterapi.NewObjects(client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "demo"}, workload.Server(), workload.CAPair())
	objects.Cluster.SetLabels(map[string]string{"env": "prod"})
	env.create(objects.CA, objects.Infrastructure, objects.Cluster)
	return &capiCluster{Objects: objects, env: env, kubeconfig: env.awaitSecret(metav1.NamespaceDefault, "demo-kubeconfig")}
}

// objects returns the owner first.
func (c *capiCluster) objects() []client.Object {
	return []client.Object{c.Cluster, c.Infrastructure, c.CA, c.kubeconfig}
}

// awaitReason waits until the status gives a reason for the kubeconfig Secret as it is now, and returns that Secret.
func (c *capiCluster) awaitReason(sync *v1alpha1.SecretSynchronizer, reason v1alpha1.Reason) *corev1.Secret {
	c.env.t.Helper()
	c.kubeconfig = c.env.awaitSecret(c.kubeconfig.Namespace, c.kubeconfig.Name)
	c.env.awaitClusterStatus(sync, c.kubeconfig, reason)
	return c.kubeconfig
}

// setPaused returns once Cluster API has reported the change.
func (c *capiCluster) setPaused(paused bool) {
	c.env.t.Helper()
	c.env.patch(c.Cluster, `spec: {paused: %t}`, paused)
	c.env.eventually(func(t *assert.CollectT) {
		status, err := c.env.hub.Kubectl(c.env.t.Context(), "get", "clusters.cluster.x-k8s.io", c.Cluster.GetName(), "-n", c.Cluster.GetNamespace(),
			`--output=jsonpath={.status.conditions[?(@.type=="Paused")].status}`)
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprint(paused), strings.ToLower(status))
	})
}

// moveAway does what clusterctl move does to the management cluster that it moves from. It pauses the Cluster, reads
// every object, and then deletes each and strips its finalizers, the owner last.
func (c *capiCluster) moveAway() {
	c.env.t.Helper()
	ctx, hub := c.env.t.Context(), c.env.hub.Client
	c.setPaused(true)
	for _, object := range slices.Backward(c.objects()) {
		require.NoError(c.env.t, hub.Get(ctx, client.ObjectKeyFromObject(object), object))
		doomed := object.DeepCopyObject().(client.Object)
		c.env.patch(doomed, `metadata: {annotations: {clusterctl.cluster.x-k8s.io/delete-for-move: ""}}`)
		c.env.delete(doomed)
		if len(object.GetFinalizers()) > 0 {
			c.env.patch(doomed, `metadata: {finalizers: []}`)
		}
	}
	c.env.awaitGone(c.objects()...)
}

// restore creates objects as they were last read, with their owner references pointing at the Cluster's new UID.
func (c *capiCluster) restore(objects ...client.Object) {
	c.env.t.Helper()
	for _, object := range objects {
		owners := object.GetOwnerReferences()
		for i := range owners {
			owners[i].UID = c.Cluster.GetUID()
		}
		object.SetOwnerReferences(owners)
		object.SetUID("")
		object.SetResourceVersion("")
		c.env.create(object)
	}
}
