package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestConflictsWithUnmanagedSecrets(t *testing.T) {
	t.Parallel()

	run(t, "a manually added cluster keeps its name until it is deleted", func(t *testing.T, env *testEnv) {
		theirs := manualClusterSecret(env.argocdNS, "by-hand", "demo", fakeCluster().Server)
		env.create(theirs)
		source := env.createKubeconfigSecret("demo", fakeCluster())
		sync := env.createSynchronizer(`adopt: true`)

		assertCauseAndRemedy(t, env.awaitClusterStatus(sync, source, v1alpha1.ReasonNameConflict).Message, "by-hand")
		env.awaitNotReady(sync, v1alpha1.ReasonNameConflict)
		env.awaitEvent(sync, v1alpha1.ReasonNameConflict)
		env.assertUnchanged(theirs)
		assert.Equal(t, []string{"by-hand"}, env.outputNames())

		env.delete(theirs)
		env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)
	})

	run(t, "a manually added cluster keeps its server, however spelt, and that is no problem", func(t *testing.T, env *testEnv) {
		cluster := fakeCluster()
		theirs := manualClusterSecret(env.argocdNS, "by-hand", "legacy", cluster.Server+"/")
		env.create(theirs)
		source := env.createKubeconfigSecret("demo", cluster)
		sync := env.createSynchronizer(``)

		assertCauseAndRemedy(t, env.awaitClusterStatus(sync, source, v1alpha1.ReasonDuplicateServer).Message, "by-hand")
		env.awaitReady(sync)
		env.assertUnchanged(theirs)
		assert.Equal(t, []string{"by-hand"}, env.outputNames())

		env.patch(theirs, `stringData: {server: %q}`, fakeCluster().Server)
		env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)
	})

	run(t, "an unrelated Secret in the output's place is left alone", func(_ *testing.T, env *testEnv) {
		theirs := newSecret(env.argocdNS, "cluster-demo", map[string]string{"password": secretValue()})
		env.create(theirs)
		source := env.createKubeconfigSecret("demo", fakeCluster())
		sync := env.createSynchronizer(`adopt: true`)

		env.awaitClusterStatus(sync, source, v1alpha1.ReasonConflict)
		env.assertUnchanged(theirs)

		env.delete(theirs)
		env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered)
	})

	run(t, "a cluster of another Argo CD is not a conflict", func(_ *testing.T, env *testEnv) {
		cluster := fakeCluster()
		env.create(manualClusterSecret(env.createNamespace("argocd"), "cluster-demo", "demo", cluster.Server))

		env.awaitClusterStatus(env.createSynchronizer(``), env.createKubeconfigSecret("demo", cluster), v1alpha1.ReasonRegistered)
	})

	run(t, "the name in-cluster is reserved", func(t *testing.T, env *testEnv) {
		env.awaitClusterStatus(env.createSynchronizer(``), env.createKubeconfigSecret(v1alpha1.InCluster, fakeCluster()), v1alpha1.ReasonNameConflict)
		assert.Empty(t, env.outputNames())
	})
}

func TestConflictsBetweenSources(t *testing.T) {
	t.Parallel()

	run(t, "another namespace gets the name only when the current owner's output is deleted", func(t *testing.T, env *testEnv) {
		other, challengerCluster := env.createNamespace("other"), fakeCluster()
		r := env.register(`source: {namespaces: {names: [%s, %s]}}`, env.ns, other)
		challenger := kubeconfigSecret(other, "demo", challengerCluster)
		env.create(challenger)
		env.awaitClusterStatus(r.sync, challenger, v1alpha1.ReasonNameConflict)
		env.assertUnchanged(r.output)

		env.delete(r.source)
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonSourceGone)
		env.awaitRegistrationSync()
		assert.Equal(t, r.output.Data, env.awaitClusterSecret("demo").Data, "the name stays reserved during the grace period")

		env.delete(r.output)
		env.awaitToken("demo", challengerCluster.Token)
	})

	run(t, "another synchronizer gets the name when the current owner is deleted", func(_ *testing.T, env *testEnv) {
		r := env.register(`deletion: {gracePeriod: 0s}`)
		other, challengerCluster := env.withNewNamespace(), fakeCluster()
		challengerSync := other.createSynchronizer(`adopt: true`)
		env.awaitClusterStatus(challengerSync, other.createKubeconfigSecret("demo", challengerCluster), v1alpha1.ReasonNameConflict)
		env.assertUnchanged(r.output)

		env.delete(r.sync)
		env.awaitToken("demo", challengerCluster.Token)
		env.awaitReady(challengerSync)
	})

	run(t, "two synchronizers of one source do not overwrite each other", func(_ *testing.T, env *testEnv) {
		r := env.register(``)

		env.awaitClusterStatus(env.createSynchronizer(`{adopt: true, cluster: {labels: {by: second}}}`), r.source, v1alpha1.ReasonDuplicateServer)
		env.assertUnchanged(r.output)
	})

	run(t, "a source cannot move to a server that is taken", func(_ *testing.T, env *testEnv) {
		r := env.register(``)
		taken := fakeCluster()
		env.awaitClusterStatus(r.sync, env.createKubeconfigSecret("younger", taken), v1alpha1.ReasonRegistered)
		holder := env.awaitClusterSecret("younger")

		env.setKubeconfig(r.source, taken.withNewToken().String())
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonDuplicateServer)
		env.assertUnchanged(r.output, holder)
	})

	run(t, "the current owner wins over an older source", func(t *testing.T, env *testEnv) {
		older := newSecret(env.ns, "a-kubeconfig", map[string]string{"kubeconfig": ""})
		env.create(older)
		env.awaitNextSecondAfter(older)
		r := env.register(`deletion: {gracePeriod: 0s}`)

		env.setKubeconfig(older, r.cluster.withNewToken().String())
		env.awaitClusterStatus(r.sync, older, v1alpha1.ReasonDuplicateServer)
		env.assertUnchanged(r.output)

		env.delete(r.source)
		env.awaitClusterStatus(r.sync, older, v1alpha1.ReasonRegistered)
		assert.Len(t, env.outputNames(), 1)
	})

	run(t, "with no current owner the older source wins", func(t *testing.T, env *testEnv) {
		cluster := fakeCluster()
		env.awaitNextSecondAfter(env.createKubeconfigSecret("z-older", cluster))
		younger := env.createKubeconfigSecret("a-younger", cluster)

		env.awaitClusterStatus(env.createSynchronizer(``), younger, v1alpha1.ReasonDuplicateServer)
		assert.Equal(t, []string{"cluster-z-older"}, env.outputNames())
	})

	run(t, "of two sources of the same age, the first by name wins", func(t *testing.T, env *testEnv) {
		cluster := fakeCluster()
		b, a := env.createKubeconfigSecret("b", cluster), env.createKubeconfigSecret("a", cluster)
		for !a.CreationTimestamp.Equal(&b.CreationTimestamp) {
			env.delete(a, b)
			b, a = env.createKubeconfigSecret("b", cluster), env.createKubeconfigSecret("a", cluster)
		}
		env.awaitRegistrationSync()

		env.awaitClusterStatus(env.createSynchronizer(``), b, v1alpha1.ReasonDuplicateServer)
		assert.Equal(t, []string{"cluster-a"}, env.outputNames())
	})
}

func TestAdoption(t *testing.T) {
	t.Parallel()

	run(t, "a cluster Secret for the same server is taken in place, with its names and labels", func(t *testing.T, env *testEnv) {
		cluster := fakeCluster()
		theirs := manualClusterSecret(env.argocdNS, "by-hand", "Legacy Name", cluster.Server)
		theirs.Labels["env"] = "prod"
		env.create(theirs)
		source := env.createKubeconfigSecret("demo", cluster)
		sync := env.createSynchronizer(`{adopt: true, cluster: {labels: {managed: "yes"}}}`)

		assert.Equal(t, "Legacy Name", env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered).Name)
		env.awaitEvent(sync, v1alpha1.ReasonAdopted)

		rotated := cluster.withNewToken()
		env.setKubeconfig(source, rotated.String())
		adopted := env.awaitSecret(env.argocdNS, "by-hand", func(c *assert.CollectT, secret *corev1.Secret) {
			assert.Contains(c, string(secret.Data["config"]), rotated.Token)
		})
		assert.Equal(t, theirs.UID, adopted.UID)
		assert.Equal(t, "Legacy Name", string(adopted.Data["name"]))
		assert.Subset(t, adopted.Labels, map[string]string{"env": "prod", "managed": "yes", v1alpha1.LabelOutput: v1alpha1.OutputCluster})
		assert.Equal(t, "1", adopted.Annotations[v1alpha1.AnnotationIncarnation])
		assert.Equal(t, []string{"by-hand"}, env.outputNames())
	})

	run(t, "another installation's is never taken, and never pruned", func(_ *testing.T, env *testEnv) {
		cluster := fakeCluster()
		sync := env.createSynchronizer(`{adopt: true, deletion: {gracePeriod: 0s}}`)
		theirs := manualClusterSecret(env.argocdNS, "cluster-demo", "demo", cluster.Server)
		theirs.Labels[v1alpha1.LabelInstallation] = "another"
		theirs.Labels[v1alpha1.LabelOutput] = v1alpha1.OutputCluster
		theirs.Annotations = map[string]string{
			v1alpha1.AnnotationOwner:  strings.Join([]string{v1alpha1.KindSecretSynchronizer, env.ns, sync.Name}, "/"),
			v1alpha1.AnnotationSource: env.ns + "/demo",
		}
		env.create(theirs)

		env.awaitClusterStatus(sync, env.createKubeconfigSecret("demo", cluster), v1alpha1.ReasonDuplicateServer)
		env.delete(sync)
		env.awaitRegistrationSync()
		env.assertUnchanged(theirs)
	})
}

// manualClusterSecret is a cluster Secret as `argocd cluster add` would leave it.
func manualClusterSecret(namespace, secretName, clusterName, server string) *corev1.Secret {
	secret := newSecret(namespace, secretName, map[string]string{
		"name":   clusterName,
		"server": server,
		"config": `{"bearerToken":"` + secretValue() + `","tlsClientConfig":{"insecure":false}}`,
	})
	secret.Labels = map[string]string{secretTypeLabel: "cluster"}
	return secret
}

// awaitNextSecondAfter returns once a new object would have a later creationTimestamp than secret. Timestamps have whole seconds.
func (env *testEnv) awaitNextSecondAfter(secret *corev1.Secret) {
	env.t.Helper()
	env.eventually(func(c *assert.CollectT) {
		assert.Greater(c, time.Now().Unix(), secret.CreationTimestamp.Unix())
	})
}
