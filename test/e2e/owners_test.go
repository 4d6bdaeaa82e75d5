package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// ownerKind stands in for the kind of another project.
type ownerKind struct{ group, version, kind, plural, scope string }

var (
	clusterAPICluster = ownerKind{"cluster.x-k8s.io", "v1beta2", "Cluster", "clusters", "Namespaced"}
	rancherCluster    = ownerKind{"provisioning.cattle.io", "v1", "Cluster", "clusters", "Namespaced"}
	managedResource   = ownerKind{"cluster.crossplane.example", "v1alpha1", "ManagedCluster", "managedclusters", "Cluster"}
)

func TestOwners(t *testing.T) {
	t.Parallel()

	run(t, "a Cluster API Cluster's metadata is in the first write, is followed, and ranks between the namespace's and the Secret's", func(t *testing.T, env *testEnv) {
		env.installCRD(clusterAPICluster)
		env.awaitRightToRead(clusterAPICluster, true)
		env.patch(newNamespace(env.ns, nil), `metadata: {labels: {site: ns, team: ns, env: ns}}`)
		owner := env.createOwner(clusterAPICluster, "demo")
		env.patch(owner, `metadata: {labels: {team: owner, env: owner, other: x}, annotations: {contact: owner}}`)
		source := env.createKubeconfigSecret("x7k2-kubeconfig", fakeCluster())
		env.patch(source, `metadata: {labels: {cluster.x-k8s.io/cluster-name: demo, env: secret}}`)
		env.awaitRegistrationSync()
		env.createSynchronizer(`{cluster: {copyLabels: [site, team, env, tier], copyAnnotations: [contact]}, deletion: {gracePeriod: 0s}}`)

		first := env.firstOutputSince(source)
		assert.Subset(t, first.Labels, map[string]string{"site": "ns", "team": "owner", "env": "secret"})
		assert.NotContains(t, first.Labels, "other")
		assert.Equal(t, "owner", first.Annotations["contact"])

		for _, tier := range []string{"gold", "silver"} {
			env.patch(owner, `metadata: {labels: {tier: %s}}`, tier)
			env.awaitLabel("tier", tier)
		}
		env.patch(owner, `metadata: {labels: {tier: null}}`)
		env.awaitLabel("tier", "")
	})

	run(t, "Rancher's Cluster is followed, although its reference is no controller", func(_ *testing.T, env *testEnv) {
		env.installCRD(rancherCluster)
		owner := env.createOwner(rancherCluster, "demo")
		source := kubeconfigSecret(env.ns, "demo-kubeconfig", fakeCluster())
		source.Labels = map[string]string{"cluster.x-k8s.io/cluster-name": "demo"}
		source.OwnerReferences = []metav1.OwnerReference{{APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: "demo", UID: owner.GetUID()}}
		env.create(source)
		env.createSynchronizer(`cluster: {copyLabels: [tier]}`)

		for _, tier := range []string{"gold", "silver"} {
			env.patch(owner, `metadata: {labels: {tier: %s}}`, tier)
			env.awaitLabel("tier", tier)
		}
	})

	run(t, "a Secret's controller is read through an aggregated role, and templates get it as .Owner", func(t *testing.T, env *testEnv) {
		env.installCRD(managedResource)
		role := managedResource.readerRole()
		role.Labels = map[string]string{"kubeferry.dev/aggregate-to-owners": "true"}
		env.create(role)
		env.awaitRightToRead(managedResource, true)
		owner := env.createOwner(managedResource, uniqueName("managed"))
		env.patch(owner, `metadata: {labels: {team: a, size: small}}`)
		source := env.createOwnedSource("connection", fakeCluster(), owner)

		sync := env.createSynchronizer(`cluster: {name: "{{ .Owner.Name }}", copyLabels: [team],
			labels: {kind: "{{ .Owner.Kind }}", capacity: "{{ .Owner.Labels.size }}"}}`)
		assert.Equal(t, owner.GetName(), env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered).Name)
		assert.Subset(t, env.awaitClusterSecret(owner.GetName()).Labels, map[string]string{"team": "a", "kind": managedResource.kind, "capacity": "small"})

		env.patch(owner, `metadata: {labels: {size: large}}`)
		env.awaitOutput(owner.GetName(), func(c *assert.CollectT, output *corev1.Secret) { assert.Equal(c, "large", output.Labels["capacity"]) })
	})

	// exclusiveHub has no garbage collector, which would delete a Secret whose controller is gone.
	runWithOwnOperator(t, "an object with the controller's name and another UID is not the owner", func(t *testing.T, env *testEnv) {
		env.grantRightToRead(managedResource)
		gone := env.createOwner(managedResource, uniqueName("managed"))
		source := env.createOwnedSource("demo", fakeCluster(), gone)
		env.delete(gone)
		sameName := env.createOwner(managedResource, gone.GetName())
		env.patch(sameName, `metadata: {labels: {team: a}}`)

		env.awaitClusterStatus(env.createSynchronizer(`cluster: {copyLabels: [team]}`), source, v1alpha1.ReasonRegistered)
		env.awaitRegistrationSync()
		assert.NotContains(t, env.awaitClusterSecret("demo").Labels, "team")

		source.OwnerReferences[0].UID = sameName.GetUID()
		require.NoError(t, env.hub.Client.Update(t.Context(), source))
		env.awaitLabel("team", "a")
	})

	runWithOwnOperator(t, "an owner that cannot be read takes no label away, and is followed again once it can", func(t *testing.T, env *testEnv) {
		env.installCRD(clusterAPICluster)
		owner := env.createOwner(clusterAPICluster, "demo")
		env.patch(owner, `metadata: {labels: {team: a, size: small}, annotations: {contact: owner}}`)
		admin := createAdministrator(t, sharedWorkload.get(t))
		source := env.createKubeconfigSecret("demo-kubeconfig", admin.newKubeconfig())
		env.patch(source, `metadata: {labels: {cluster.x-k8s.io/cluster-name: demo}}`)
		sync := env.createSynchronizer(`{cluster: {copyLabels: [team], copyAnnotations: [contact], labels: {capacity: "{{ .Owner.Labels.size }}"}},
			deletion: {gracePeriod: 0s}}`)
		env.awaitReachable(sync, true)
		env.awaitRecordedUID()
		before := env.awaitLabel("team", "a")

		// Stop the operator, because an open watch keeps working after its permission is removed.
		require.NoError(t, env.operator.Stop())
		env.delete(&rbacv1.ClusterRoleBinding{ObjectMeta: named("", "kubeferry-owners-cluster-api")})
		t.Cleanup(func() { assert.NoError(t, env.hub.Install(context.WithoutCancel(t.Context()))) })
		env.awaitRightToRead(clusterAPICluster, false)
		require.NoError(t, env.operator.Restart(t.Context()))
		env.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
			require.Len(c, status.Clusters, 1)
			assert.Contains(c, status.Clusters[0].Message, "aggregate-to-owners")
		})
		env.awaitRegistrationSync()
		env.assertUnchanged(before)

		next := admin.newKubeconfig()
		env.setKubeconfig(source, next.String())
		env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)
		output := env.awaitToken("demo", next.Token)
		assert.Subset(t, output.Labels, map[string]string{"team": "a", "capacity": "small"})
		assert.Equal(t, "owner", output.Annotations["contact"])

		env.setKubeconfig(source, next.withNewToken().String())
		env.awaitReachable(sync, false)
		assert.Contains(t, sync.Status.Clusters[0].Message, "aggregate-to-owners", "a failed probe must not hide the cause")

		env.patch(owner, `metadata: {labels: {team: b}}`)
		env.grantRightToRead(clusterAPICluster)
		env.awaitLabel("team", "b")
	})
}

func (k ownerKind) readerRole() *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{
		ObjectMeta: named("", uniqueName(k.plural)),
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{k.group}, Resources: []string{k.plural}, Verbs: []string{"get", "list", "watch"}}},
	}
}

func (env *testEnv) installCRD(k ownerKind) {
	env.t.Helper()
	require.NoError(env.t, env.hub.Apply(env.t.Context(), fmt.Sprintf(schemalessCRD, k.group, k.version, k.kind, k.plural, k.scope)))
	require.NoError(env.t, env.hub.WaitForCRDs(env.t.Context()))
}

// grantRightToRead serves a kind and lets the operator read it, on a hub that aggregates no roles.
func (env *testEnv) grantRightToRead(k ownerKind) {
	env.t.Helper()
	env.installCRD(k)
	role := k.readerRole()
	env.create(role, clusterBinding(role.Name, testbed.OperatorUser))
	env.t.Cleanup(func() { assert.NoError(env.t, env.hub.Client.Delete(context.WithoutCancel(env.t.Context()), role)) })
	env.awaitRightToRead(k, true)
}

func (env *testEnv) awaitRightToRead(k ownerKind, allowed bool) {
	env.t.Helper()
	env.eventually(func(c *assert.CollectT) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               testbed.OperatorUser,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "watch", Group: k.group, Resource: k.plural},
		}}
		require.NoError(c, env.hub.Client.Create(env.t.Context(), review))
		assert.Equal(c, allowed, review.Status.Allowed)
	})
}

// createOwner creates an object of a kind that the hub serves, in env.ns if the kind is namespaced.
func (env *testEnv) createOwner(k ownerKind, name string) *unstructured.Unstructured {
	env.t.Helper()
	key := client.ObjectKey{Name: name}
	if k.scope == "Namespaced" {
		key.Namespace = env.ns
	}
	owner := env.manifest(k.group+"/"+k.version, k.kind, key, `{}`)
	env.create(owner)
	return owner
}

// createOwnedSource creates a connection Secret as Crossplane does.
func (env *testEnv) createOwnedSource(name string, cluster kubeconfig, owner client.Object) *corev1.Secret {
	env.t.Helper()
	source := kubeconfigSecret(env.ns, name, cluster)
	source.Type = crossplaneSecretType
	source.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())}
	env.create(source)
	return source
}

// awaitLabel waits for a label's value on the cluster "demo". The empty value waits for it to go.
func (env *testEnv) awaitLabel(key, value string) *corev1.Secret {
	env.t.Helper()
	return env.awaitOutput("demo", func(c *assert.CollectT, output *corev1.Secret) { assert.Equal(c, value, output.Labels[key]) })
}
