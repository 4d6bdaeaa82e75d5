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

	run(t, "it says why a Secret is ignored", func(_ *testing.T, env *testEnv) {
		user := env.adminCLI()
		sync := env.createSynchronizer(`source: {key: value, secrets: {names: ["prod-.*"]}, contexts: [prod]}`)
		elsewhere := kubeconfigSecret(env.createNamespace("team"), "prod-a", fakeCluster())
		password := newSecret(env.ns, "prod-db", map[string]string{"password": secretValue()})
		otherContext := newSecret(env.ns, "prod-c", map[string]string{"value": fakeCluster().String()})
		env.create(elsewhere, password, otherContext)

		user.assertAnswer(sync, elsewhere, explain.ReasonWrongNamespace, "spec.source.namespaces")
		user.assertAnswer(sync, env.createKubeconfigSecret("prod-b", fakeCluster()), explain.ReasonWrongKey, `spec.source.key to "kubeconfig"`)
		user.assertAnswer(sync, env.createKubeconfigSecret("dev", fakeCluster()), explain.ReasonNotSelected, "spec.source.secrets")
		user.assertAnswer(sync, otherContext, explain.ReasonNotSelected, "spec.source.contexts")
		user.assertAnswer(sync, password, explain.ReasonNotKubeconfig, `"password"`)
	})

	run(t, "it says why a source is refused", func(_ *testing.T, env *testEnv) {
		user, r := env.adminCLI(), env.register(``)
		pending := newSecret(env.ns, "kubeconfig-new", map[string]string{"kubeconfig": ""})
		env.create(pending)
		unsafe, duplicate, sameName := env.createKubeconfigSecret("exec", unsafeCluster()), env.createKubeconfigSecret("twin", r.cluster), env.createKubeconfigSecret("demo-kubeconfig", fakeCluster())

		user.assertAnswer(r.sync, pending, v1alpha1.ReasonPending, "producer")
		user.assertAnswer(r.sync, unsafe, v1alpha1.ReasonUnsafeKubeconfig, "exec")
		user.assertAnswer(r.sync, duplicate, v1alpha1.ReasonDuplicateServer, keyOf(r.output))
		user.assertAnswer(r.sync, sameName, v1alpha1.ReasonNameConflict, keyOf(r.source))
	})

	run(t, "it says where a cluster is registered, and that it is reachable", func(t *testing.T, env *testEnv) {
		user, r := env.adminCLI(), env.registerCluster(parseKubeconfig(t, env.hub.TokenKubeconfig()), ``)
		env.awaitReachable(r.sync, true)

		assert.Equal(t, new(true), user.assertAnswer(r.sync, r.source, v1alpha1.ReasonRegistered, keyOf(r.output)).Cluster.Reachable)
		assert.Contains(t, user.succeeds("explain", "-n", env.ns, r.source.Name).stdout, fmt.Sprintf(
			"SecretSynchronizer %s\n  Registered: it is registered as cluster demo, in Secret %s; it is reachable\n", keyOf(r.sync), keyOf(r.output)))
	})

	run(t, "it says why a cluster is not reachable", func(_ *testing.T, env *testEnv) {
		user, r := env.adminCLI(), env.register(``)
		env.awaitReachable(r.sync, false)
		user.assertAnswer(r.sync, r.source, v1alpha1.ReasonRegistered, "not reachable")
	})

	run(t, "it says why a synchronizer does nothing", func(_ *testing.T, env *testEnv) {
		user := env.adminCLI()
		user.assertAnswer(env.createSynchronizer(`suspend: true`), env.createKubeconfigSecret("demo", fakeCluster()), v1alpha1.ReasonSuspended, "spec.suspend")
		env.ns = env.createNamespace("untrusted")
		user.assertAnswer(env.createSynchronizer(``), env.createKubeconfigSecret("demo", fakeCluster()), v1alpha1.ReasonNotAllowed, "--trusted-namespaces")
	})

	run(t, "it says that a Secret is gone, and what becomes of its cluster", func(t *testing.T, env *testEnv) {
		user, r := env.adminCLI(), env.register(``)
		env.delete(r.source)
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonSourceGone)

		user.assertAnswer(r.sync, r.source, v1alpha1.ReasonSourceGone, "is deleted at")
		answers := user.explain(env.ns + "/missing").Answers
		require.Len(t, answers, 1)
		assert.Equal(t, explain.ReasonNotFound, answers[0].Reason)
	})

	run(t, "it follows a cluster to its copies, and an output back to its source", func(t *testing.T, env *testEnv) {
		free, taken := env.createNamespace("copies-a"), env.createNamespace("copies-b")
		env.create(newSecret(taken, "cluster-demo", map[string]string{"password": secretValue()}))
		user, r := env.adminCLI(), env.register(`replicateTo: [{namespace: %s}, {namespace: %s}, {namespace: missing}]`, free, taken)
		env.awaitCopies(r.sync, 3, 1)
		copied := env.awaitSecret(free, "cluster-demo")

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

	run(t, "a user with few rights gets the status's answer, and is told what is missing", func(t *testing.T, env *testEnv) {
		r, user := env.register(``), env.readerCLI("secretsynchronizers")

		user.assertAnswer(r.sync, r.source, v1alpha1.ReasonRegistered, "cluster demo")
		assert.Contains(t, user.succeeds("explain", keyOf(r.source)).stderr, "taken to be the defaults")
		assert.True(t, user.explain(keyOf(r.source)).Partial)
		assert.Contains(t, user.fails("explain", env.ns+"/unlisted"), "you may not get Secret")
	})

	run(t, "bad input gets a clear error", func(t *testing.T, env *testEnv) {
		user := env.adminCLI()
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
	env := &testEnv{t: t, hub: hub, ns: testbed.OperatorNamespace, argocdNS: "default"}
	user := cliUser{env, hub.KubeconfigPath()}
	source := kubeconfigSecret("default", "demo", fakeCluster())
	env.create(source)

	assert.Equal(t, explain.ReasonCRDsMissing, user.explain("demo").Answers[0].Reason)
	assert.Contains(t, user.fails("status"), "CRDs are not installed")

	require.NoError(t, hub.Install(t.Context()))
	assert.Equal(t, explain.ReasonNoSynchronizer, user.explain("demo").Answers[0].Reason)
	assert.Contains(t, user.succeeds("status").stderr, "No rules found")

	sync := env.createSynchronizer(`source: {namespaces: {names: [default]}}`)
	user.assertAnswer(sync, source, explain.ReasonNotYetSeen, "operator is running")
	user.assertAnswer(sync, env.createKubeconfigSecret("exec", unsafeCluster()), explain.ReasonWrongNamespace, "spec.source.namespaces")
	assert.Equal(t, explain.ReasonNotYetSeen, user.status().Rules[0].Reason)
}
