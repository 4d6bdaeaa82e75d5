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

	run(t, "a copy has the cluster Secret's name, labels and data, and is updated and deleted with it", func(t *testing.T, env *testEnv) {
		team := env.createNamespace("team")
		r := env.register(`{cluster: {labels: {env: prod}}, replicateTo: [{namespace: %s}], deletion: {gracePeriod: 0s}}`, team)

		target := env.awaitCopies(r.sync, 1, 1)[0]
		assert.NotNil(t, target.ReplicatedAt)
		target.ReplicatedAt = nil
		assert.Equal(t, v1alpha1.TargetStatus{
			Cluster: v1alpha1.InCluster, Namespace: team, Name: "cluster-demo", Kind: "Secret",
			Phase: v1alpha1.ReasonReplicated, ReplicatedFromVersion: r.output.ResourceVersion,
		}, target)
		replica := env.awaitCopyOf(r.output, team)
		assert.Subset(t, replica.Labels, map[string]string{"env": "prod", secretTypeLabel: "cluster", v1alpha1.LabelOutput: v1alpha1.OutputCopy})

		rotated := r.cluster.withNewToken()
		env.setKubeconfig(r.source, rotated.String())
		assert.Equal(t, replica.UID, env.awaitCopyOf(env.awaitToken("demo", rotated.Token), team).UID)

		env.delete(r.source)
		env.awaitGone(r.output, replica)
	})

	run(t, "a selector reaches new namespaces, and narrowing it prunes at once", func(_ *testing.T, env *testEnv) {
		labels := map[string]string{"for": env.ns}
		a, b, c := newNamespace(uniqueName("a"), labels), newNamespace(uniqueName("b"), labels), newNamespace(uniqueName("c"), nil)
		env.create(a, c)
		r := env.register(`replicateTo: [{namespaces: {matchLabels: {for: %s}}}]`, env.ns)
		env.awaitCopies(r.sync, 1, 1)

		env.create(b)
		env.patch(c, `metadata: {labels: {for: %s}}`, env.ns)
		env.awaitCopies(r.sync, 3, 3)
		inA, inB, inC := env.awaitCopyOf(r.output, a.Name), env.awaitCopyOf(r.output, b.Name), env.awaitCopyOf(r.output, c.Name)

		env.patch(c, `metadata: {labels: {for: null}}`)
		env.awaitGone(inC)
		env.patch(r.sync, `spec: {replicateTo: [{namespaces: {matchLabels: {for: %s}, exclude: ["b-.*"]}}]}`, env.ns)
		env.awaitGone(inB)
		env.assertUnchanged(inA)
		env.patch(r.sync, `spec: {replicateTo: null}`)
		env.awaitGone(inA)
	})

	run(t, "a selector that matches the Argo CD namespace leaves the cluster Secret alone", func(t *testing.T, env *testEnv) {
		team := env.createNamespace("team")
		r := env.register(`replicateTo: [{namespaces: {names: [%s, %s]}}]`, env.argocdNS, team)

		env.awaitCopyOf(r.output, team)
		env.awaitRegistrationSync()
		env.awaitReady(r.sync)
		assert.Equal(t, v1alpha1.OutputCluster, env.awaitClusterSecret("demo").Labels[v1alpha1.LabelOutput])
	})

	run(t, "a copy in a source namespace is not taken for a source", func(t *testing.T, env *testEnv) {
		r := env.register(`replicateTo: [{namespace: %s, name: copy-kubeconfig}]`, env.ns)

		env.awaitCopies(r.sync, 1, 1)
		env.awaitRegistrationSync()
		env.awaitReady(r.sync)
		assert.Len(t, r.sync.Status.Clusters, 1)
	})

	run(t, "a target shapes its copy, and may create its namespace", func(t *testing.T, env *testEnv) {
		team := uniqueName("team")
		r := env.register(`replicateTo: [{namespace: %s, createNamespace: true, clusters: {names: [in-cluster]}, name: address,
			keys: [{from: server, to: url}, {from: name}], type: example.com/address, labels: {a: b}, annotations: {c: d}}]`, team)

		replica := env.awaitSecret(team, "address")
		assert.Equal(t, map[string][]byte{"url": []byte(r.cluster.Server), "name": []byte("demo")}, replica.Data)
		assert.Equal(t, corev1.SecretType("example.com/address"), replica.Type)
		assert.Equal(t, "b", replica.Labels["a"])
		assert.Equal(t, "d", replica.Annotations["c"])
	})

	run(t, "a missing namespace is reported, and filled once it exists", func(t *testing.T, env *testEnv) {
		team := uniqueName("team")
		r := env.register(`replicateTo: [{namespace: %s}]`, team)
		assert.Equal(t, v1alpha1.ReasonNamespaceMissing, env.awaitCopies(r.sync, 1, 0)[0].Phase)

		env.create(newNamespace(team, nil))
		env.awaitCopyOf(r.output, team)
	})

	run(t, "an unmanaged object of the same name is a conflict that blocks nothing else", func(t *testing.T, env *testEnv) {
		free, taken := env.createNamespace("a-free"), env.createNamespace("z-taken")
		theirs := newSecret(taken, "cluster-demo", map[string]string{"password": secretValue()})
		env.create(theirs)
		r := env.register(`replicateTo: [{namespace: %s}, {namespace: %s}]`, free, taken)

		env.awaitNotReady(r.sync, v1alpha1.ReasonConflict)
		first := env.awaitCopies(r.sync, 2, 1)[0]
		assert.Equal(t, v1alpha1.ReasonConflict, first.Phase, "problems come first")
		assertCauseAndRemedy(t, first.Message, taken)
		env.awaitEvent(r.sync, v1alpha1.ReasonConflict)
		env.assertUnchanged(theirs)

		env.delete(theirs)
		env.awaitCopies(r.sync, 2, 2)
		env.awaitReady(r.sync)
	})

	run(t, "a changed or deleted copy is repaired, and others' fields stay", func(t *testing.T, env *testEnv) {
		team := env.createNamespace("team")
		r := env.register(`replicateTo: [{namespace: %s}]`, team)
		replica := env.awaitCopyOf(r.output, team)

		env.patch(replica, `{stringData: {name: drifted}, metadata: {labels: {theirs: x}}}`)
		assert.Equal(t, "x", env.awaitCopyOf(r.output, team).Labels["theirs"])

		env.delete(replica)
		env.awaitCopyOf(r.output, team)
	})

	run(t, "a copy stays while its source is refused, and through the grace period", func(t *testing.T, env *testEnv) {
		team := env.createNamespace("team")
		r := env.register(`replicateTo: [{namespace: %s}]`, team)
		replica := env.awaitCopyOf(r.output, team)

		env.setKubeconfig(r.source, r.cluster.String()[:200])
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonInvalidKubeconfig)
		env.patch(r.sync, `spec: {cluster: {name: "{{"}}`)
		env.awaitNotReady(r.sync, v1alpha1.ReasonInvalidSpec)
		env.delete(r.source, r.sync)
		env.awaitDeleteAfter("demo")
		env.awaitRegistrationSync()
		assert.Equal(t, replica.UID, env.awaitCopyOf(r.output, team).UID)
	})

	run(t, "copies go with their synchronizer, unless it says Retain", func(_ *testing.T, env *testEnv) {
		kept, dropped := env.createNamespace("kept"), env.createNamespace("dropped")
		retaining := env.register(`{replicateTo: [{namespace: %s}], deletion: {policy: Retain, gracePeriod: 0s}}`, kept)
		other := env.withNewNamespace()
		other.argocdNS = env.createNamespace("argocd")
		deleting := other.register(`{replicateTo: [{namespace: %s}], deletion: {gracePeriod: 0s}}`, dropped)
		env.awaitCopyOf(retaining.output, kept)
		replica := env.awaitCopyOf(deleting.output, dropped)

		env.delete(retaining.sync, deleting.sync)
		env.awaitGone(replica)
		env.awaitRegistrationSync()
		env.awaitCopyOf(retaining.output, kept)
	})
}

// awaitCopies waits for these counts in status.copies, with no copy still pending, and returns the targets.
func (env *testEnv) awaitCopies(sync *v1alpha1.SecretSynchronizer, wanted, replicated int32) []v1alpha1.TargetStatus {
	env.t.Helper()
	env.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) {
		require.NotNil(c, status.Copies)
		assert.Equal(c, wanted, status.Copies.Wanted, "wanted")
		assert.Equal(c, replicated, status.Copies.Replicated, "replicated")
		assert.Len(c, status.Copies.Targets, int(min(wanted, v1alpha1.MaxStatusEntries)))
		assertNonePending(c, status.Copies.Targets)
	})
	return sync.Status.Copies.Targets
}

// awaitCopyOf waits for a Secret in namespace with the name and data of original.
func (env *testEnv) awaitCopyOf(original *corev1.Secret, namespace string) *corev1.Secret {
	env.t.Helper()
	return env.awaitSecret(namespace, original.Name, func(c *assert.CollectT, secret *corev1.Secret) {
		assert.Equal(c, original.Data, secret.Data)
	})
}
