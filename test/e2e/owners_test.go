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
	managedResource   = ownerKind{"cluster.crossplane.example", "v1alpha1", "ManagedCluster", "managedclusters", "Cluster"}
)

func TestOwners(t *testing.T) {
	t.Parallel()

	run(t, "a Cluster API Cluster's metadata is in the first write, is followed, and ranks between the namespace's and the Secret's", func(t *testing.T, s *scene) {
		s.serve(clusterAPICluster)
		s.awaitRightToRead(clusterAPICluster, true)
		s.patch(newNamespace(s.home, nil), `metadata: {labels: {site: ns, team: ns, env: ns}}`)
		owner := s.owner(clusterAPICluster, "demo")
		s.patch(owner, `metadata: {labels: {team: owner, env: owner, other: x}, annotations: {contact: owner}}`)
		source := s.source("x7k2-kubeconfig", fakeCluster())
		s.patch(source, `metadata: {labels: {cluster.x-k8s.io/cluster-name: demo, env: secret}}`)
		s.catchUp()
		s.synchronizer(`{cluster: {copyLabels: [site, team, env, tier], copyAnnotations: [contact]}, deletion: {gracePeriod: 0s}}`)

		first := s.firstOutputSince(source)
		assert.Subset(t, first.Labels, map[string]string{"site": "ns", "team": "owner", "env": "secret"})
		assert.NotContains(t, first.Labels, "other")
		assert.Equal(t, "owner", first.Annotations["contact"])

		for _, tier := range []string{"gold", "silver"} {
			s.patch(owner, `metadata: {labels: {tier: %s}}`, tier)
			s.awaitLabel("tier", tier)
		}
		s.patch(owner, `metadata: {labels: {tier: null}}`)
		s.awaitLabel("tier", "")
	})

	run(t, "a Secret's controller is read through an aggregated role, and templates get it as .Owner", func(t *testing.T, s *scene) {
		s.serve(managedResource)
		role := managedResource.readerRole()
		role.Labels = map[string]string{"kubeferry.dev/aggregate-to-owners": "true"}
		s.create(role)
		s.awaitRightToRead(managedResource, true)
		owner := s.owner(managedResource, uniqueName("managed"))
		s.patch(owner, `metadata: {labels: {team: a, size: small}}`)
		source := s.controlledSource("connection", fakeCluster(), owner)

		sync := s.synchronizer(`cluster: {name: "{{ .Owner.Name }}", copyLabels: [team],
			labels: {kind: "{{ .Owner.Kind }}", capacity: "{{ .Owner.Labels.size }}"}}`)
		assert.Equal(t, owner.GetName(), s.awaitEntry(sync, source, v1alpha1.ReasonRegistered).Name)
		assert.Subset(t, s.output(owner.GetName()).Labels, map[string]string{"team": "a", "kind": managedResource.kind, "capacity": "small"})

		s.patch(owner, `metadata: {labels: {size: large}}`)
		s.awaitOutput(owner.GetName(), func(c *assert.CollectT, output *corev1.Secret) { assert.Equal(c, "large", output.Labels["capacity"]) })
	})

	// The spare hub has no garbage collector, which would delete a Secret whose controller is gone.
	runAlone(t, "an object with the controller's name and another UID is not the owner", func(t *testing.T, s *scene) {
		s.grantRightToRead(managedResource)
		gone := s.owner(managedResource, uniqueName("managed"))
		source := s.controlledSource("demo", fakeCluster(), gone)
		s.delete(gone)
		namesake := s.owner(managedResource, gone.GetName())
		s.patch(namesake, `metadata: {labels: {team: a}}`)

		s.awaitEntry(s.synchronizer(`cluster: {copyLabels: [team]}`), source, v1alpha1.ReasonRegistered)
		s.catchUp()
		assert.NotContains(t, s.output("demo").Labels, "team")

		source.OwnerReferences[0].UID = namesake.GetUID()
		require.NoError(t, s.hub.Client.Update(t.Context(), source))
		s.awaitLabel("team", "a")
	})

	runAlone(t, "an owner that cannot be read takes no label away, and is followed again once it can", func(t *testing.T, s *scene) {
		s.serve(clusterAPICluster)
		owner := s.owner(clusterAPICluster, "demo")
		s.patch(owner, `metadata: {labels: {team: a, size: small}, annotations: {contact: owner}}`)
		admin := createAdministrator(t, sharedWorkload.get(t))
		source := s.source("demo-kubeconfig", admin.login())
		s.patch(source, `metadata: {labels: {cluster.x-k8s.io/cluster-name: demo}}`)
		sync := s.synchronizer(`{cluster: {copyLabels: [team], copyAnnotations: [contact], labels: {capacity: "{{ .Owner.Labels.size }}"}},
			deletion: {gracePeriod: 0s}}`)
		s.awaitReachable(sync, true)
		s.catchUp()
		before := s.awaitLabel("team", "a")

		// A watch that is open outlives the right to it.
		require.NoError(t, s.operator.Stop())
		s.delete(&rbacv1.ClusterRoleBinding{ObjectMeta: named("", "kubeferry-owners-cluster-api")})
		t.Cleanup(func() { assert.NoError(t, s.hub.Install(context.WithoutCancel(t.Context()))) })
		s.awaitRightToRead(clusterAPICluster, false)
		require.NoError(t, s.operator.Restart(t.Context()))
		s.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
			require.Len(c, status.Clusters, 1)
			assert.Contains(c, status.Clusters[0].Message, "aggregate-to-owners")
		})
		s.catchUp()
		s.assertUntouched(before)

		next := admin.login()
		s.rewrite(source, next.String())
		s.awaitEntry(sync, source, v1alpha1.ReasonRegistered)
		output := s.awaitToken("demo", next.Token)
		assert.Subset(t, output.Labels, map[string]string{"team": "a", "capacity": "small"})
		assert.Equal(t, "owner", output.Annotations["contact"])

		s.rewrite(source, next.withNewToken().String())
		s.awaitReachable(sync, false)
		assert.Contains(t, sync.Status.Clusters[0].Message, "aggregate-to-owners", "a failed probe must not hide the cause")

		s.patch(owner, `metadata: {labels: {team: b}}`)
		s.grantRightToRead(clusterAPICluster)
		s.awaitLabel("team", "b")
	})
}

func (k ownerKind) readerRole() *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{
		ObjectMeta: named("", uniqueName(k.plural)),
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{k.group}, Resources: []string{k.plural}, Verbs: []string{"get", "list", "watch"}}},
	}
}

func (s *scene) serve(k ownerKind) {
	s.t.Helper()
	require.NoError(s.t, s.hub.Apply(s.t.Context(), fmt.Sprintf(standInCRD, k.group, k.version, k.kind, k.plural, k.scope)))
	require.NoError(s.t, s.hub.WaitForCRDs(s.t.Context()))
}

// grantRightToRead serves a kind and lets the operator read it, on a hub that aggregates no roles.
func (s *scene) grantRightToRead(k ownerKind) {
	s.t.Helper()
	s.serve(k)
	role := k.readerRole()
	s.create(role, clusterBinding(role.Name, testbed.OperatorUser))
	s.t.Cleanup(func() { assert.NoError(s.t, s.hub.Client.Delete(context.WithoutCancel(s.t.Context()), role)) })
	s.awaitRightToRead(k, true)
}

func (s *scene) awaitRightToRead(k ownerKind, allowed bool) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               testbed.OperatorUser,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "watch", Group: k.group, Resource: k.plural},
		}}
		require.NoError(c, s.hub.Client.Create(s.t.Context(), review))
		assert.Equal(c, allowed, review.Status.Allowed)
	})
}

// owner creates an object of a kind that the hub serves, in the scene's home if the kind is namespaced.
func (s *scene) owner(k ownerKind, name string) *unstructured.Unstructured {
	s.t.Helper()
	key := client.ObjectKey{Name: name}
	if k.scope == "Namespaced" {
		key.Namespace = s.home
	}
	owner := s.manifest(k.group+"/"+k.version, k.kind, key, `{}`)
	s.create(owner)
	return owner
}

// controlledSource creates a connection Secret as Crossplane does.
func (s *scene) controlledSource(name string, cluster kubeconfig, owner client.Object) *corev1.Secret {
	s.t.Helper()
	source := kubeconfigSecret(s.home, name, cluster)
	source.Type = crossplaneSecretType
	source.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())}
	s.create(source)
	return source
}

// awaitLabel waits for a label's value on the cluster "demo". The empty value waits for it to go.
func (s *scene) awaitLabel(key, value string) *corev1.Secret {
	s.t.Helper()
	return s.awaitOutput("demo", func(c *assert.CollectT, output *corev1.Secret) { assert.Equal(c, value, output.Labels[key]) })
}
