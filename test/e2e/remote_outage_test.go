package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

func testRemoteAliasRemoved(t *testing.T, env fleetEnv) {
	second := env.createClusterSecret(testbed.OperatorNamespace, "dev-again", parseKubeconfig(t, env.clusters["dev"].TokenKubeconfig()), nil)
	env.patch(second, `metadata: {labels: {role: second}}`)
	named, labelled, local := env.createSource(env.ns, nil), env.createSource(env.ns, nil), env.createSource(env.ns, nil)
	byName := env.createRuleFor(named, `{namespace: test, clusters: {names: [dev-again]}}`)
	byLabel := env.createRuleFor(labelled, `{namespace: test, clusters: {matchLabels: {role: second}}}`)
	keepsDevWatched := env.createRuleFor(local, `{namespace: test, clusters: {names: [dev]}}`)
	env.awaitCopies(named, "dev/test")
	env.awaitCopies(labelled, "dev/test")

	env.delete(second)
	env.awaitPhases(byName, map[string]v1alpha1.Reason{"dev-again/": v1alpha1.ReasonUnknownCluster})
	for _, source := range []*corev1.Secret{named, labelled} {
		env.patch(source, `metadata: {labels: {looked-at: again}}`)
	}
	env.awaitReplicationSyncIn("dev")
	env.awaitCopies(named, "dev/test")
	env.awaitCopies(labelled, "dev/test")

	env.delete(byName, byLabel)
	env.awaitCopies(named)
	env.awaitCopies(labelled)
	env.delete(keepsDevWatched)
	env.awaitCopies(local)
}

func testRemoteOperatorDowntime(t *testing.T, env fleetEnv) {
	byConfig, annotated := env.createSource(env.ns, nil), env.createSource("default", kubedAnnotations("name=test", "prod"))
	rule := env.createRuleFor(byConfig, `{namespace: test, clusters: {names: [dev, stg]}}`)
	env.awaitCopies(byConfig, "dev/test", "stg/test")
	env.awaitCopies(annotated, "cent/test", "prod/default", "prod/test")

	require.NoError(t, env.operator.Stop())
	env.patch(rule, `spec: {targets: [{namespaces: {names: [default, test]}, clusters: {names: [dev]}}, {namespace: %s, createNamespace: true}]}`, byConfig.Name)
	env.setData(byConfig, map[string]string{"v": "2"})
	env.patch(annotated, `metadata: {annotations: null}`)
	inherited := env.createSource("default", map[string]string{"kubed.appscode.com/sync-contexts": "dev"})
	env.in("dev").create(copyMadeByTool("kubed", inherited, "default"))

	writes := func() testbed.Requests {
		// A probe asks the server who it is and what it may do, which stores nothing.
		return env.requests(t).Writes().Where(func(r testbed.Request) bool { return !strings.HasPrefix(r.Resource, "selfsubject") })
	}
	before := writes()
	byRule := "ReplicationConfig " + keyOf(rule)
	line := func(action, namespace, name, cluster, owner string) string {
		return fmt.Sprintf("would %s Secret %s/%s in cluster %s, for %s", action, namespace, name, cluster, owner)
	}
	env.awaitDryRun(
		line("create", byConfig.Name, byConfig.Name, "in-cluster", byRule),
		line("create", "default", byConfig.Name, "dev", byRule),
		line("change", "test", byConfig.Name, "dev", byRule),
		line("delete", "test", byConfig.Name, "stg", byRule),
		line("adopt", "default", inherited.Name, "dev", "Secret "+keyOf(inherited)),
		line("delete", "test", annotated.Name, "in-cluster", "Secret "+keyOf(annotated)),
		line("delete", "default", annotated.Name, "prod", "Secret "+keyOf(annotated)),
		line("delete", "test", annotated.Name, "prod", "Secret "+keyOf(annotated)),
	)
	assert.ElementsMatch(t, before, writes())

	require.NoError(t, env.operator.Restart(t.Context()))
	env.awaitCopies(byConfig, "cent/"+byConfig.Name, "dev/default", "dev/test")
	env.awaitCopies(annotated)
	env.in("dev").awaitSecret("default", inherited.Name, assertIsCopy)
}

// awaitDryRun runs `kubeferry run --dry-run` until it has printed these lines, and checks that it prints no other line about
// the same rules.
func (env fleetEnv) awaitDryRun(lines ...string) {
	t := env.t
	t.Helper()
	binary, err := programs.Kubeferry(t.Context())
	require.NoError(t, err)
	login, err := env.hub.AccountKubeconfig(t.Context(), testbed.OperatorNamespace, testbed.OperatorAccount)
	require.NoError(t, err)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, login, 0o600))
	stdout, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	require.NoError(t, err)
	defer stdout.Close()

	cmd := exec.CommandContext(t.Context(), binary, append([]string{
		"run", "--dry-run", "--leader-elect", "--kubeconfig=" + kubeconfig, "--metrics-bind-address=0", "--health-probe-bind-address=0",
	}, fleetOperatorFlags...)...)
	cmd.Env, cmd.Stdout = []string{"AWS_EC2_METADATA_DISABLED=true"}, stdout
	require.NoError(t, cmd.Start())
	env.eventually(func(c *assert.CollectT) {
		printed, err := os.ReadFile(stdout.Name())
		require.NoError(c, err)
		assert.ElementsMatch(c, lines, slices.DeleteFunc(strings.Split(string(printed), "\n"), func(line string) bool {
			_, owner, _ := strings.Cut(line, ", for ")
			return !slices.ContainsFunc(lines, func(wanted string) bool { return strings.HasSuffix(wanted, ", for "+owner) })
		}))
	})
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.NoError(t, cmd.Wait())
}

func testRemoteOutage(t *testing.T, env fleetEnv) {
	changed, narrowed := env.createSource(env.ns, nil), env.createSource(env.ns, nil)
	annotated := env.createSource("default", map[string]string{"kubed.appscode.com/sync-contexts": "prod"})
	const both = `{namespace: test, clusters: {names: [dev, prod]}}`
	changing, narrowing := env.createRuleFor(changed, both), env.createRuleFor(narrowed, both)
	env.awaitCopies(narrowed, "dev/test", "prod/test")
	env.awaitCopies(annotated, "prod/default")
	copied := env.in("prod").awaitValue("test", changed.Name, "1")

	env.clusters["prod"].StopAPIServer()
	env.setData(changed, map[string]string{"v": "2"})
	env.patch(narrowing, `spec: {targets: [{namespace: test, clusters: {names: [dev]}}]}`)
	env.patch(annotated, `metadata: {annotations: null}`)
	env.in("dev").awaitValue("test", changed.Name, "2")
	env.awaitPhases(changing, map[string]v1alpha1.Reason{"dev/test": v1alpha1.ReasonReplicated, "prod/": v1alpha1.ReasonUnreachable})
	assert.Contains(t, env.awaitEvent(changing, v1alpha1.ReasonUnreachable).Note, "prod")

	require.NoError(t, env.operator.Restart(t.Context()))
	env.setData(changed, map[string]string{"v": "3"})
	env.in("dev").awaitValue("test", changed.Name, "3")

	require.NoError(t, env.clusters["prod"].StartAPIServer(t.Context()))
	assert.Equal(t, copied.UID, env.in("prod").awaitValue("test", changed.Name, "3").UID)
	env.awaitCopies(narrowed, "dev/test")
	env.awaitCopies(annotated)
	env.awaitPhases(changing, map[string]v1alpha1.Reason{"dev/test": v1alpha1.ReasonReplicated, "prod/test": v1alpha1.ReasonReplicated})
}

func testRemoteRecreation(t *testing.T, env fleetEnv) {
	source := env.createSource("default", kubedAnnotations("name=test", "prod"))
	env.awaitCopies(source, "cent/test", "prod/default", "prod/test")

	require.NoError(t, env.clusters["prod"].Recreate(t.Context(), testbed.SameCredentials))
	env.in("prod").create(newNamespace("fresh", map[string]string{"name": "test"}))
	env.awaitCopies(source, "cent/test", "prod/default", "prod/fresh")
}
