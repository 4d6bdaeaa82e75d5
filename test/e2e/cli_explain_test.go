package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/explain"
	"kubeferry.dev/kubeferry/test/testbed"
)

func unsafeCluster() kubeconfig {
	cluster := fakeCluster()
	cluster.Exec = execPlugin("login", secretValue())
	return cluster
}

func TestCLIExplain(t *testing.T) {
	t.Parallel()

	run(t, "it says why a Secret is passed over", func(_ *testing.T, s *scene) {
		user := s.admin()
		sync := s.synchronizer(`source: {key: value, secrets: {names: ["prod-.*"]}, contexts: [prod]}`)
		elsewhere := kubeconfigSecret(s.namespace("team"), "prod-a", fakeCluster())
		password := newSecret(s.home, "prod-db", map[string]string{"password": secretValue()})
		otherContext := newSecret(s.home, "prod-c", map[string]string{"value": fakeCluster().String()})
		s.create(elsewhere, password, otherContext)

		user.assertAnswer(sync, elsewhere, explain.ReasonWrongNamespace, "spec.source.namespaces")
		user.assertAnswer(sync, s.source("prod-b", fakeCluster()), explain.ReasonWrongKey, `spec.source.key to "kubeconfig"`)
		user.assertAnswer(sync, s.source("dev", fakeCluster()), explain.ReasonNotSelected, "spec.source.secrets")
		user.assertAnswer(sync, otherContext, explain.ReasonNotSelected, "spec.source.contexts")
		user.assertAnswer(sync, password, explain.ReasonNotKubeconfig, `"password"`)
	})

	run(t, "it says why a source is refused", func(_ *testing.T, s *scene) {
		user, r := s.admin(), s.register(``)
		pending := newSecret(s.home, "kubeconfig-new", map[string]string{"kubeconfig": ""})
		s.create(pending)
		unsafe, twin, namesake := s.source("exec", unsafeCluster()), s.source("twin", r.cluster), s.source("demo-kubeconfig", fakeCluster())

		user.assertAnswer(r.sync, pending, v1alpha1.ReasonPending, "producer")
		user.assertAnswer(r.sync, unsafe, v1alpha1.ReasonUnsafeKubeconfig, "exec")
		user.assertAnswer(r.sync, twin, v1alpha1.ReasonDuplicateServer, keyOf(r.output))
		user.assertAnswer(r.sync, namesake, v1alpha1.ReasonNameConflict, keyOf(r.source))
	})

	run(t, "it says where a cluster is registered, and that it is reachable", func(t *testing.T, s *scene) {
		user, r := s.admin(), s.registerCluster(parseKubeconfig(t, s.hub.TokenKubeconfig()), ``)
		s.awaitReachable(r.sync, true)

		assert.Equal(t, new(true), user.assertAnswer(r.sync, r.source, v1alpha1.ReasonRegistered, keyOf(r.output)).Cluster.Reachable)
		assert.Contains(t, user.succeeds("explain", "-n", s.home, r.source.Name).stdout, fmt.Sprintf(
			"SecretSynchronizer %s\n  Registered: it is registered as cluster demo, in Secret %s; it is reachable\n", keyOf(r.sync), keyOf(r.output)))
	})

	run(t, "it says why a cluster is not reachable", func(_ *testing.T, s *scene) {
		user, r := s.admin(), s.register(``)
		s.awaitReachable(r.sync, false)
		user.assertAnswer(r.sync, r.source, v1alpha1.ReasonRegistered, "not reachable")
	})

	run(t, "it says why a synchronizer does nothing", func(_ *testing.T, s *scene) {
		user := s.admin()
		user.assertAnswer(s.synchronizer(`suspend: true`), s.source("demo", fakeCluster()), v1alpha1.ReasonSuspended, "spec.suspend")
		s.home = s.namespace("untrusted")
		user.assertAnswer(s.synchronizer(``), s.source("demo", fakeCluster()), v1alpha1.ReasonNotAllowed, "--trusted-namespaces")
	})

	run(t, "it says that a Secret is gone, and what becomes of its cluster", func(t *testing.T, s *scene) {
		user, r := s.admin(), s.register(``)
		s.delete(r.source)
		s.awaitEntry(r.sync, r.source, v1alpha1.ReasonSourceGone)

		user.assertAnswer(r.sync, r.source, v1alpha1.ReasonSourceGone, "is deleted at")
		answers := user.explain(s.home + "/missing").Answers
		require.Len(t, answers, 1)
		assert.Equal(t, explain.ReasonNotFound, answers[0].Reason)
	})

	run(t, "it follows a cluster to its copies, and an output back to its source", func(t *testing.T, s *scene) {
		free, taken := s.namespace("copies-a"), s.namespace("copies-b")
		s.create(newSecret(taken, "cluster-demo", map[string]string{"password": secretValue()}))
		user, r := s.admin(), s.register(`replicateTo: [{namespace: %s}, {namespace: %s}, {namespace: missing}]`, free, taken)
		copied := s.awaitSecret(free, "cluster-demo")

		reasons := map[string]v1alpha1.Reason{}
		for _, a := range user.answers(r.sync, r.source)[1:] {
			reasons[a.Copy.Namespace] = a.Reason
		}
		assert.Equal(t, map[string]v1alpha1.Reason{
			free: v1alpha1.ReasonReplicated, taken: v1alpha1.ReasonConflict, "missing": v1alpha1.ReasonNamespaceMissing,
		}, reasons)
		for output, source := range map[string]string{keyOf(r.output): keyOf(r.source), keyOf(copied): keyOf(r.output)} {
			e := user.explain(output)
			require.NotNil(t, e.Origin)
			assert.Equal(t, source, e.Origin.Source.Path())
			assert.Equal(t, keyOf(r.sync), e.Origin.Rule.Path())
			assert.Contains(t, []v1alpha1.Reason{v1alpha1.ReasonRegistered, v1alpha1.ReasonReplicated}, e.Answers[0].Reason)
		}
	})

	run(t, "a user with few rights gets the status's answer, and is told what is missing", func(t *testing.T, s *scene) {
		r, user := s.register(``), s.reader("secretsynchronizers")

		user.assertAnswer(r.sync, r.source, v1alpha1.ReasonRegistered, "cluster demo")
		assert.Contains(t, user.succeeds("explain", keyOf(r.source)).stderr, "taken to be the defaults")
		assert.True(t, user.explain(keyOf(r.source)).Partial)
		assert.Contains(t, user.fails("explain", s.home+"/unlisted"), "you may not get Secret")
	})

	run(t, "bad input gets a clear error", func(t *testing.T, s *scene) {
		user := s.admin()
		assert.Contains(t, user.fails("explain"), "name one object")
		assert.Contains(t, user.fails("explain", "a/b/c"), "NAMESPACE/NAME")
		assert.Contains(t, user.fails("explain", "a/b", "-n", "c"), "drop one")
		assert.Contains(t, user.fails("explain", "a/b", "--kind", "Pod"), "ConfigMap, Role")
		assert.Contains(t, user.fails("explain", "a/b", "-o", "xml"), "json, yaml")
		assert.Contains(t, user.fails("explain", "a/b", "--context", "other"), `"other"`)
	})
}

func TestCLIExplainWhileInstalling(t *testing.T) {
	t.Parallel()
	hub := &testbed.Hub{Cluster: testbed.NewCluster(t, testbed.Options{})}
	s := &scene{t: t, hub: hub, home: testbed.OperatorNamespace, argocd: "default"}
	user := terminal{s, hub.KubeconfigPath()}
	source := kubeconfigSecret("default", "demo", fakeCluster())
	s.create(source)

	assert.Equal(t, explain.ReasonCRDsMissing, user.explain("demo").Answers[0].Reason)
	assert.Contains(t, user.fails("status"), "CRDs are not installed")

	require.NoError(t, hub.Install(t.Context()))
	assert.Equal(t, explain.ReasonNoSynchronizer, user.explain("demo").Answers[0].Reason)
	assert.Contains(t, user.succeeds("status").stderr, "No rules found")

	sync := s.synchronizer(`source: {namespaces: {names: [default]}}`)
	user.assertAnswer(sync, source, explain.ReasonNotYetSeen, "operator is running")
	user.assertAnswer(sync, s.source("exec", unsafeCluster()), explain.ReasonWrongNamespace, "spec.source.namespaces")
	assert.Equal(t, explain.ReasonNotYetSeen, user.status().Rules[0].Reason)
}
