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

func remoteSecondNameLeaves(t *testing.T, s remoteScene) {
	second := s.enrol(testbed.OperatorNamespace, "dev-again", parseKubeconfig(t, s.clusters["dev"].TokenKubeconfig()), nil)
	s.patch(second, `metadata: {labels: {role: second}}`)
	named, labelled, local := s.remoteSource(s.home, nil), s.remoteSource(s.home, nil), s.remoteSource(s.home, nil)
	byName := s.remoteRule(named, `{namespace: test, clusters: {names: [dev-again]}}`)
	byLabel := s.remoteRule(labelled, `{namespace: test, clusters: {matchLabels: {role: second}}}`)
	keepsDevWatched := s.remoteRule(local, `{namespace: test, clusters: {names: [dev]}}`)
	s.awaitCopies(named, "dev/test")
	s.awaitCopies(labelled, "dev/test")

	s.delete(second)
	s.remoteAwaitPhases(byName, map[string]v1alpha1.Reason{"dev-again/": v1alpha1.ReasonUnknownCluster})
	for _, source := range []*corev1.Secret{named, labelled} {
		s.patch(source, `metadata: {labels: {looked-at: again}}`)
	}
	s.catchUpIn("dev")
	s.awaitCopies(named, "dev/test")
	s.awaitCopies(labelled, "dev/test")

	s.delete(byName, byLabel)
	s.awaitCopies(named)
	s.awaitCopies(labelled)
	s.delete(keepsDevWatched)
	s.awaitCopies(local)
}

func remoteDowntime(t *testing.T, s remoteScene) {
	ruled, annotated := s.remoteSource(s.home, nil), s.remoteSource("default", remoteKubed("name=test", "prod"))
	rule := s.remoteRule(ruled, `{namespace: test, clusters: {names: [dev, stg]}}`)
	s.awaitCopies(ruled, "dev/test", "stg/test")
	s.awaitCopies(annotated, "cent/test", "prod/default", "prod/test")

	require.NoError(t, s.operator.Stop())
	s.patch(rule, `spec: {targets: [{namespaces: {names: [default, test]}, clusters: {names: [dev]}}, {namespace: %s, createNamespace: true}]}`, ruled.Name)
	s.setData(ruled, map[string]string{"v": "2"})
	s.patch(annotated, `metadata: {annotations: null}`)
	inherited := s.remoteSource("default", map[string]string{"kubed.appscode.com/sync-contexts": "dev"})
	s.in("dev").create(dialectOldCopy("kubed", inherited, "default"))

	writes := func() testbed.Requests {
		// A probe asks the server who it is and what it may do, which stores nothing.
		return s.requests(t).Writes().Where(func(r testbed.Request) bool { return !strings.HasPrefix(r.Resource, "selfsubject") })
	}
	before := writes()
	byRule := "ReplicationConfig " + keyOf(rule)
	line := func(action, namespace, name, cluster, owner string) string {
		return fmt.Sprintf("would %s Secret %s/%s in cluster %s, for %s", action, namespace, name, cluster, owner)
	}
	s.awaitDryRun(
		line("create", ruled.Name, ruled.Name, "in-cluster", byRule),
		line("create", "default", ruled.Name, "dev", byRule),
		line("change", "test", ruled.Name, "dev", byRule),
		line("delete", "test", ruled.Name, "stg", byRule),
		line("adopt", "default", inherited.Name, "dev", "Secret "+keyOf(inherited)),
		line("delete", "test", annotated.Name, "in-cluster", "Secret "+keyOf(annotated)),
		line("delete", "default", annotated.Name, "prod", "Secret "+keyOf(annotated)),
		line("delete", "test", annotated.Name, "prod", "Secret "+keyOf(annotated)),
	)
	assert.ElementsMatch(t, before, writes())

	require.NoError(t, s.operator.Restart(t.Context()))
	s.awaitCopies(ruled, "cent/"+ruled.Name, "dev/default", "dev/test")
	s.awaitCopies(annotated)
	s.in("dev").awaitSecret("default", inherited.Name, dialectIsCopy)
}

// awaitDryRun runs `kubeferry run --dry-run` until it has printed all that it would do for the owners of these lines, which must be just these.
func (s remoteScene) awaitDryRun(lines ...string) {
	t := s.t
	t.Helper()
	binary, err := programs.Kubeferry(t.Context())
	require.NoError(t, err)
	login, err := s.hub.AccountKubeconfig(t.Context(), testbed.OperatorNamespace, testbed.OperatorAccount)
	require.NoError(t, err)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, login, 0o600))
	stdout, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	require.NoError(t, err)
	defer stdout.Close()

	cmd := exec.CommandContext(t.Context(), binary, append([]string{
		"run", "--dry-run", "--leader-elect", "--kubeconfig=" + kubeconfig, "--metrics-bind-address=0", "--health-probe-bind-address=0",
	}, remoteFlags...)...)
	cmd.Env, cmd.Stdout = []string{"AWS_EC2_METADATA_DISABLED=true"}, stdout
	require.NoError(t, cmd.Start())
	s.eventually(func(c *assert.CollectT) {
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

func remoteOutage(t *testing.T, s remoteScene) {
	changed, narrowed := s.remoteSource(s.home, nil), s.remoteSource(s.home, nil)
	annotated := s.remoteSource("default", map[string]string{"kubed.appscode.com/sync-contexts": "prod"})
	const both = `{namespace: test, clusters: {names: [dev, prod]}}`
	changing, narrowing := s.remoteRule(changed, both), s.remoteRule(narrowed, both)
	s.awaitCopies(narrowed, "dev/test", "prod/test")
	s.awaitCopies(annotated, "prod/default")
	copied := s.in("prod").remoteAwaitValue("test", changed.Name, "1")

	s.clusters["prod"].StopAPIServer()
	s.setData(changed, map[string]string{"v": "2"})
	s.patch(narrowing, `spec: {targets: [{namespace: test, clusters: {names: [dev]}}]}`)
	s.patch(annotated, `metadata: {annotations: null}`)
	s.in("dev").remoteAwaitValue("test", changed.Name, "2")
	s.remoteAwaitPhases(changing, map[string]v1alpha1.Reason{"dev/test": v1alpha1.ReasonReplicated, "prod/": v1alpha1.ReasonUnreachable})
	assert.Contains(t, s.awaitEvent(changing, v1alpha1.ReasonUnreachable).Note, "prod")

	require.NoError(t, s.operator.Restart(t.Context()))
	s.setData(changed, map[string]string{"v": "3"})
	s.in("dev").remoteAwaitValue("test", changed.Name, "3")

	require.NoError(t, s.clusters["prod"].StartAPIServer(t.Context()))
	assert.Equal(t, copied.UID, s.in("prod").remoteAwaitValue("test", changed.Name, "3").UID)
	s.awaitCopies(narrowed, "dev/test")
	s.awaitCopies(annotated)
	s.remoteAwaitPhases(changing, map[string]v1alpha1.Reason{"dev/test": v1alpha1.ReasonReplicated, "prod/test": v1alpha1.ReasonReplicated})
}

func remoteRecreation(t *testing.T, s remoteScene) {
	source := s.remoteSource("default", remoteKubed("name=test", "prod"))
	s.awaitCopies(source, "cent/test", "prod/default", "prod/test")

	require.NoError(t, s.clusters["prod"].Recreate(t.Context(), testbed.SameCredentials))
	s.in("prod").create(newNamespace("fresh", map[string]string{"name": "test"}))
	s.awaitCopies(source, "cent/test", "prod/default", "prod/fresh")
}
