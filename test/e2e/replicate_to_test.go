package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestReplicateTo(t *testing.T) {
	t.Parallel()

	run(t, "a copy has the cluster Secret's name, labels and data, and follows it to the end", func(t *testing.T, s *scene) {
		team := s.namespace("team")
		r := s.register(`{cluster: {labels: {env: prod}}, replicateTo: [{namespace: %s}], deletion: {gracePeriod: 0s}}`, team)

		target := s.awaitCopies(r.sync, 1, 1)[0]
		assert.NotNil(t, target.ReplicatedAt)
		target.ReplicatedAt = nil
		assert.Equal(t, v1alpha1.TargetStatus{
			Cluster: v1alpha1.InCluster, Namespace: team, Name: "cluster-demo", Kind: "Secret",
			Phase: v1alpha1.ReasonReplicated, ReplicatedFromVersion: r.output.ResourceVersion,
		}, target)
		replica := s.awaitCopyOf(r.output, team)
		assert.Subset(t, replica.Labels, map[string]string{"env": "prod", secretTypeLabel: "cluster", v1alpha1.LabelOutput: v1alpha1.OutputCopy})

		rotated := r.cluster.withNewToken()
		s.rewrite(r.source, rotated.String())
		assert.Equal(t, replica.UID, s.awaitCopyOf(s.awaitToken("demo", rotated.Token), team).UID)

		s.delete(r.source)
		s.awaitGone(r.output, replica)
	})

	run(t, "a selector reaches new namespaces, and narrowing it prunes at once", func(_ *testing.T, s *scene) {
		labels := map[string]string{"for": s.home}
		a, b, c := newNamespace(uniqueName("a"), labels), newNamespace(uniqueName("b"), labels), newNamespace(uniqueName("c"), nil)
		s.create(a, c)
		r := s.register(`replicateTo: [{namespaces: {matchLabels: {for: %s}}}]`, s.home)
		s.awaitCopies(r.sync, 1, 1)

		s.create(b)
		s.patch(c, `metadata: {labels: {for: %s}}`, s.home)
		s.awaitCopies(r.sync, 3, 3)
		inA, inB, inC := s.awaitCopyOf(r.output, a.Name), s.awaitCopyOf(r.output, b.Name), s.awaitCopyOf(r.output, c.Name)

		s.patch(c, `metadata: {labels: {for: null}}`)
		s.awaitGone(inC)
		s.patch(r.sync, `spec: {replicateTo: [{namespaces: {matchLabels: {for: %s}, exclude: ["b-.*"]}}]}`, s.home)
		s.awaitGone(inB)
		s.assertUntouched(inA)
		s.patch(r.sync, `spec: {replicateTo: null}`)
		s.awaitGone(inA)
	})

	run(t, "a selector that takes in the Argo CD namespace leaves the cluster Secret alone", func(t *testing.T, s *scene) {
		team := s.namespace("team")
		r := s.register(`replicateTo: [{namespaces: {names: [%s, %s]}}]`, s.argocd, team)

		s.awaitCopyOf(r.output, team)
		s.catchUp()
		s.awaitReady(r.sync)
		assert.Equal(t, v1alpha1.OutputCluster, s.output("demo").Labels[v1alpha1.LabelOutput])
	})

	run(t, "a copy in a source namespace is not taken for a source", func(t *testing.T, s *scene) {
		r := s.register(`replicateTo: [{namespace: %s, name: copy-kubeconfig}]`, s.home)

		s.awaitCopies(r.sync, 1, 1)
		s.catchUp()
		s.awaitReady(r.sync)
		assert.Len(t, r.sync.Status.Clusters, 1)
	})

	run(t, "a target shapes its copy, and may create its namespace", func(t *testing.T, s *scene) {
		team := uniqueName("team")
		r := s.register(`replicateTo: [{namespace: %s, createNamespace: true, clusters: {names: [in-cluster]}, name: address,
			keys: [{from: server, to: url}, {from: name}], type: example.com/address, labels: {a: b}, annotations: {c: d}}]`, team)

		replica := s.awaitSecret(team, "address")
		assert.Equal(t, map[string][]byte{"url": []byte(r.cluster.Server), "name": []byte("demo")}, replica.Data)
		assert.Equal(t, corev1.SecretType("example.com/address"), replica.Type)
		assert.Equal(t, "b", replica.Labels["a"])
		assert.Equal(t, "d", replica.Annotations["c"])
	})

	run(t, "a missing namespace is reported, and filled once it exists", func(t *testing.T, s *scene) {
		team := uniqueName("team")
		r := s.register(`replicateTo: [{namespace: %s}]`, team)
		assert.Equal(t, v1alpha1.ReasonNamespaceMissing, s.awaitCopies(r.sync, 1, 0)[0].Phase)

		s.create(newNamespace(team, nil))
		s.awaitCopyOf(r.output, team)
	})

	run(t, "someone else's namesake is a conflict that holds up nothing else", func(t *testing.T, s *scene) {
		free, taken := s.namespace("a-free"), s.namespace("z-taken")
		theirs := newSecret(taken, "cluster-demo", map[string]string{"password": secretValue()})
		s.create(theirs)
		r := s.register(`replicateTo: [{namespace: %s}, {namespace: %s}]`, free, taken)

		first := s.awaitCopies(r.sync, 2, 1)[0]
		assert.Equal(t, v1alpha1.ReasonConflict, first.Phase, "problems come first")
		assertExplains(t, first.Message, taken)
		s.awaitNotReady(r.sync, v1alpha1.ReasonConflict)
		s.awaitEvent(r.sync, v1alpha1.ReasonConflict)
		s.assertUntouched(theirs)

		s.delete(theirs)
		s.awaitCopies(r.sync, 2, 2)
		s.awaitReady(r.sync)
	})

	run(t, "a changed or deleted copy is repaired, and others' fields stay", func(t *testing.T, s *scene) {
		team := s.namespace("team")
		r := s.register(`replicateTo: [{namespace: %s}]`, team)
		replica := s.awaitCopyOf(r.output, team)

		s.patch(replica, `{stringData: {name: drifted}, metadata: {labels: {theirs: x}}}`)
		assert.Equal(t, "x", s.awaitCopyOf(r.output, team).Labels["theirs"])

		s.delete(replica)
		s.awaitCopyOf(r.output, team)
	})

	run(t, "a copy stays while its source is refused, and through the grace period", func(t *testing.T, s *scene) {
		team := s.namespace("team")
		r := s.register(`replicateTo: [{namespace: %s}]`, team)
		replica := s.awaitCopyOf(r.output, team)

		s.rewrite(r.source, r.cluster.String()[:200])
		s.awaitEntry(r.sync, r.source, v1alpha1.ReasonInvalidKubeconfig)
		s.patch(r.sync, `spec: {cluster: {name: "{{"}}`)
		s.awaitNotReady(r.sync, v1alpha1.ReasonInvalidSpec)
		s.delete(r.source, r.sync)
		s.awaitDeadline("demo")
		s.catchUp()
		assert.Equal(t, replica.UID, s.awaitCopyOf(r.output, team).UID)
	})

	run(t, "copies go with their synchronizer, unless it says Retain", func(_ *testing.T, s *scene) {
		kept, dropped := s.namespace("kept"), s.namespace("dropped")
		retaining := s.register(`{replicateTo: [{namespace: %s}], deletion: {policy: Retain, gracePeriod: 0s}}`, kept)
		other := s.sibling()
		other.argocd = s.namespace("argocd")
		deleting := other.register(`{replicateTo: [{namespace: %s}], deletion: {gracePeriod: 0s}}`, dropped)
		s.awaitCopyOf(retaining.output, kept)
		replica := s.awaitCopyOf(deleting.output, dropped)

		s.delete(retaining.sync, deleting.sync)
		s.awaitGone(replica)
		s.catchUp()
		s.awaitCopyOf(retaining.output, kept)
	})
}

// awaitCopies waits for these counts in status.copies, and returns the targets.
func (s *scene) awaitCopies(sync *v1alpha1.SecretSynchronizer, wanted, replicated int32) []v1alpha1.TargetStatus {
	s.t.Helper()
	s.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
		require.NotNil(c, status.Copies)
		assert.Equal(c, wanted, status.Copies.Wanted, "wanted")
		assert.Equal(c, replicated, status.Copies.Replicated, "replicated")
		assert.Len(c, status.Copies.Targets, int(min(wanted, v1alpha1.MaxStatusEntries)))
	})
	return sync.Status.Copies.Targets
}

// awaitCopyOf waits for a Secret in namespace with the name and data of original.
func (s *scene) awaitCopyOf(original *corev1.Secret, namespace string) *corev1.Secret {
	s.t.Helper()
	return s.awaitSecret(namespace, original.Name, func(c *assert.CollectT, secret *corev1.Secret) {
		assert.Equal(c, original.Data, secret.Data)
	})
}
