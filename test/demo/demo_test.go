package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/testbed/process"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// asDemo makes the test binary run the demo, which avoids building a second binary.
const asDemo = "KUBEFERRY_TEST_AS_DEMO"

func TestMain(m *testing.M) {
	if os.Getenv(asDemo) != "" {
		main()
		return
	}
	m.Run()
}

// startDemo runs the demo with no terminal, and with a temporary folder of its own.
func startDemo(t *testing.T) (run *process.Process, tmp string) {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	operator, err := programs.Kubeferry(t.Context())
	require.NoError(t, err)

	tmp = t.TempDir()
	run, err = process.Start(process.Spec{
		Path: self,
		Env:  append(os.Environ(), asDemo+"=1", "TMPDIR="+tmp, "KUBEFERRY_BINARY="+operator),
	})
	require.NoError(t, err)
	t.Cleanup(run.Kill)
	return run, tmp
}

func assertCleanedUp(t *testing.T, logs, tmp string) {
	t.Helper()
	left, err := filepath.Glob(filepath.Join(tmp, "*"))
	require.NoError(t, err)
	assert.Empty(t, left)

	servers := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(logs, -1)
	require.NotEmpty(t, servers)
	for _, server := range servers {
		assert.Error(t, process.Listening(server)(t.Context()), "%s still answers", server)
	}
}

func TestWithNoTerminalTheDemoRunsThrough(t *testing.T) {
	run, tmp := startDemo(t)
	require.NoError(t, run.Wait(t.Context()))

	logs := run.Logs()
	assert.Equal(t, 2, strings.Count(logs, "Secret argocd/cluster-demo-cluster has name demo-cluster"), logs)
	assert.Equal(t, 2, strings.Count(logs, "Secret argocd-apps/cluster-demo-cluster has name demo-cluster"), logs)
	assert.Contains(t, logs, "ClusterRecreated")
	assert.Contains(t, logs, "export KUBECONFIG=")
	assertCleanedUp(t, logs, tmp)
}

func TestAnInterruptedDemoCleansUp(t *testing.T) {
	run, tmp := startDemo(t)
	require.NoError(t, run.WaitReady(t.Context(), func(context.Context) error {
		if !strings.Contains(run.Logs(), "https://") {
			return errors.New("the hub has not started")
		}
		return nil
	}))

	require.ErrorContains(t, run.Stop(), "demo: interrupted")
	assertCleanedUp(t, run.Logs(), tmp)
}
