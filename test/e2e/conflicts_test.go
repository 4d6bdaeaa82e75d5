package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestConflictsWithOthersSecrets(t *testing.T) {
	t.Parallel()

	run(t, "a hand-made cluster keeps its name until it is deleted", func(t *testing.T, s *scene) {
		theirs := handMadeCluster(s.argocd, "by-hand", "demo", fakeCluster().Server)
		s.create(theirs)
		source := s.source("demo", fakeCluster())
		sync := s.synchronizer(`adopt: true`)

		assertExplains(t, s.awaitEntry(sync, source, v1alpha1.ReasonNameConflict).Message, "by-hand")
		s.awaitNotReady(sync, v1alpha1.ReasonNameConflict)
		s.awaitEvent(sync, v1alpha1.ReasonNameConflict)
		s.assertUntouched(theirs)
		assert.Equal(t, []string{"by-hand"}, s.outputNames())

		s.delete(theirs)
		s.awaitEntry(sync, source, v1alpha1.ReasonRegistered)
	})

	run(t, "a hand-made cluster keeps its server, however spelt, and that is no problem", func(t *testing.T, s *scene) {
		cluster := fakeCluster()
		theirs := handMadeCluster(s.argocd, "by-hand", "legacy", cluster.Server+"/")
		s.create(theirs)
		source := s.source("demo", cluster)
		sync := s.synchronizer(``)

		assertExplains(t, s.awaitEntry(sync, source, v1alpha1.ReasonDuplicateServer).Message, "by-hand")
		s.awaitReady(sync)
		s.assertUntouched(theirs)
		assert.Equal(t, []string{"by-hand"}, s.outputNames())

		s.patch(theirs, `stringData: {server: %q}`, fakeCluster().Server)
		s.awaitEntry(sync, source, v1alpha1.ReasonRegistered)
	})

	run(t, "an unrelated Secret in the output's place is left alone", func(_ *testing.T, s *scene) {
		theirs := newSecret(s.argocd, "cluster-demo", map[string]string{"password": secretValue()})
		s.create(theirs)
		source := s.source("demo", fakeCluster())
		sync := s.synchronizer(`adopt: true`)

		s.awaitEntry(sync, source, v1alpha1.ReasonConflict)
		s.assertUntouched(theirs)

		s.delete(theirs)
		s.awaitEntry(sync, source, v1alpha1.ReasonRegistered)
	})

	run(t, "a cluster of another Argo CD is no rival", func(_ *testing.T, s *scene) {
		cluster := fakeCluster()
		s.create(handMadeCluster(s.namespace("argocd"), "cluster-demo", "demo", cluster.Server))

		s.awaitEntry(s.synchronizer(``), s.source("demo", cluster), v1alpha1.ReasonRegistered)
	})

	run(t, "the name in-cluster is reserved", func(t *testing.T, s *scene) {
		s.awaitEntry(s.synchronizer(``), s.source(v1alpha1.InCluster, fakeCluster()), v1alpha1.ReasonNameConflict)
		assert.Empty(t, s.outputNames())
	})
}

func TestConflictsBetweenSources(t *testing.T) {
	t.Parallel()

	run(t, "another namespace gets the name only when the incumbent's output has gone", func(t *testing.T, s *scene) {
		other, rivalCluster := s.namespace("other"), fakeCluster()
		r := s.register(`source: {namespaces: {names: [%s, %s]}}`, s.home, other)
		rival := kubeconfigSecret(other, "demo", rivalCluster)
		s.create(rival)
		s.awaitEntry(r.sync, rival, v1alpha1.ReasonNameConflict)
		s.assertUntouched(r.output)

		s.delete(r.source)
		s.awaitEntry(r.sync, r.source, v1alpha1.ReasonSourceGone)
		s.catchUp()
		assert.Equal(t, r.output.Data, s.output("demo").Data, "the grace period holds the name")

		s.delete(r.output)
		s.awaitToken("demo", rivalCluster.Token)
	})

	run(t, "another synchronizer gets the name when the incumbent has gone", func(_ *testing.T, s *scene) {
		r := s.register(`deletion: {gracePeriod: 0s}`)
		other, rivalCluster := s.sibling(), fakeCluster()
		rivalSync := other.synchronizer(`adopt: true`)
		s.awaitEntry(rivalSync, other.source("demo", rivalCluster), v1alpha1.ReasonNameConflict)
		s.assertUntouched(r.output)

		s.delete(r.sync)
		s.awaitToken("demo", rivalCluster.Token)
		s.awaitReady(rivalSync)
	})

	run(t, "two synchronizers of one source do not fight", func(_ *testing.T, s *scene) {
		r := s.register(``)

		s.awaitEntry(s.synchronizer(`{adopt: true, cluster: {labels: {by: second}}}`), r.source, v1alpha1.ReasonDuplicateServer)
		s.assertUntouched(r.output)
	})

	run(t, "a source cannot move to a server that is taken", func(_ *testing.T, s *scene) {
		r := s.register(``)
		taken := fakeCluster()
		s.awaitEntry(r.sync, s.source("younger", taken), v1alpha1.ReasonRegistered)
		incumbent := s.output("younger")

		s.rewrite(r.source, taken.withNewToken().String())
		s.awaitEntry(r.sync, r.source, v1alpha1.ReasonDuplicateServer)
		s.assertUntouched(r.output, incumbent)
	})

	run(t, "the incumbent wins over an older source", func(t *testing.T, s *scene) {
		older := newSecret(s.home, "a-kubeconfig", map[string]string{"kubeconfig": ""})
		s.create(older)
		s.awaitLaterThan(older)
		r := s.register(`deletion: {gracePeriod: 0s}`)

		s.rewrite(older, r.cluster.withNewToken().String())
		s.awaitEntry(r.sync, older, v1alpha1.ReasonDuplicateServer)
		s.assertUntouched(r.output)

		s.delete(r.source)
		s.awaitEntry(r.sync, older, v1alpha1.ReasonRegistered)
		assert.Len(t, s.outputNames(), 1)
	})

	run(t, "with no incumbent the older source wins", func(t *testing.T, s *scene) {
		cluster := fakeCluster()
		s.awaitLaterThan(s.source("z-older", cluster))
		younger := s.source("a-younger", cluster)

		s.awaitEntry(s.synchronizer(``), younger, v1alpha1.ReasonDuplicateServer)
		assert.Equal(t, []string{"cluster-z-older"}, s.outputNames())
	})

	run(t, "of two as old, the first by name wins", func(t *testing.T, s *scene) {
		cluster := fakeCluster()
		b, a := s.source("b", cluster), s.source("a", cluster)
		for !a.CreationTimestamp.Equal(&b.CreationTimestamp) {
			s.delete(a, b)
			b, a = s.source("b", cluster), s.source("a", cluster)
		}
		s.catchUp()

		s.awaitEntry(s.synchronizer(``), b, v1alpha1.ReasonDuplicateServer)
		assert.Equal(t, []string{"cluster-a"}, s.outputNames())
	})
}

func TestAdoption(t *testing.T) {
	t.Parallel()

	run(t, "a cluster Secret for the same server is taken in place, with its names and labels", func(t *testing.T, s *scene) {
		cluster := fakeCluster()
		theirs := handMadeCluster(s.argocd, "by-hand", "Legacy Name", cluster.Server)
		theirs.Labels["env"] = "prod"
		s.create(theirs)
		source := s.source("demo", cluster)
		sync := s.synchronizer(`{adopt: true, cluster: {labels: {managed: "yes"}}}`)

		assert.Equal(t, "Legacy Name", s.awaitEntry(sync, source, v1alpha1.ReasonRegistered).Name)
		s.awaitEvent(sync, v1alpha1.ReasonAdopted)

		rotated := cluster.withNewToken()
		s.rewrite(source, rotated.String())
		adopted := s.awaitSecret(s.argocd, "by-hand", func(c *assert.CollectT, secret *corev1.Secret) {
			assert.Contains(c, string(secret.Data["config"]), rotated.Token)
		})
		assert.Equal(t, theirs.UID, adopted.UID)
		assert.Equal(t, "Legacy Name", string(adopted.Data["name"]))
		assert.Subset(t, adopted.Labels, map[string]string{"env": "prod", "managed": "yes", v1alpha1.LabelOutput: v1alpha1.OutputCluster})
		assert.Equal(t, "1", adopted.Annotations[v1alpha1.AnnotationIncarnation])
		assert.Equal(t, []string{"by-hand"}, s.outputNames())
	})

	run(t, "another installation's is never taken, and never pruned", func(_ *testing.T, s *scene) {
		cluster := fakeCluster()
		sync := s.synchronizer(`{adopt: true, deletion: {gracePeriod: 0s}}`)
		theirs := handMadeCluster(s.argocd, "cluster-demo", "demo", cluster.Server)
		theirs.Labels[v1alpha1.LabelInstallation] = "another"
		theirs.Labels[v1alpha1.LabelOutput] = v1alpha1.OutputCluster
		theirs.Annotations = map[string]string{
			v1alpha1.AnnotationOwner:  strings.Join([]string{v1alpha1.KindSecretSynchronizer, s.home, sync.Name}, "/"),
			v1alpha1.AnnotationSource: s.home + "/demo",
		}
		s.create(theirs)

		s.awaitEntry(sync, s.source("demo", cluster), v1alpha1.ReasonDuplicateServer)
		s.delete(sync)
		s.catchUp()
		s.assertUntouched(theirs)
	})
}

// handMadeCluster is a cluster Secret as `argocd cluster add` would leave it.
func handMadeCluster(namespace, secretName, clusterName, server string) *corev1.Secret {
	secret := newSecret(namespace, secretName, map[string]string{
		"name":   clusterName,
		"server": server,
		"config": `{"bearerToken":"` + secretValue() + `","tlsClientConfig":{"insecure":false}}`,
	})
	secret.Labels = map[string]string{secretTypeLabel: "cluster"}
	return secret
}

// awaitLaterThan returns once a new object would be younger than secret. Creation times count whole seconds.
func (s *scene) awaitLaterThan(secret *corev1.Secret) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		assert.Greater(c, time.Now().Unix(), secret.CreationTimestamp.Unix())
	})
}
