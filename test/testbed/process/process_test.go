package process_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/testbed/process"
)

func shell(script string) process.Spec {
	return process.Spec{Path: "/bin/sh", Args: []string{"-c", script}}
}

// awaitLine waits until the process has printed a line, and returns it.
func awaitLine(t *testing.T, p *process.Process) string {
	t.Helper()
	require.NoError(t, p.WaitReady(t.Context(), func(context.Context) error {
		if !strings.HasSuffix(p.Logs(), "\n") {
			return errors.New("nothing printed")
		}
		return nil
	}))
	return strings.TrimSpace(p.Logs())
}

func TestProcess(t *testing.T) {
	t.Run("it inherits no environment", func(t *testing.T) {
		t.Setenv("CLOUD_KEY", "inherited")
		p, err := process.Start(shell(`echo "key=$CLOUD_KEY"`))
		require.NoError(t, err)
		require.NoError(t, p.Wait(t.Context()))
		assert.Equal(t, "key=\n", p.Logs())
	})

	t.Run("an early exit is reported with the status and the output", func(t *testing.T) {
		never := func(context.Context) error { return errors.New("not yet") }
		_, err := process.StartReady(t.Context(), shell("echo unknown flag >&2; exit 3"), never)
		require.ErrorIs(t, err, process.ErrEndedEarly)
		require.ErrorContains(t, err, "exit status 3")
		require.ErrorContains(t, err, "unknown flag")
	})

	t.Run("Stop lets it finish", func(t *testing.T) {
		p, err := process.Start(shell(`trap 'echo stopping; exit 0' TERM; echo up; while :; do sleep 0.1; done`))
		require.NoError(t, err)
		t.Cleanup(p.Kill)
		awaitLine(t, p)
		require.NoError(t, p.Stop())
		assert.Equal(t, "up\nstopping\n", p.Logs())
	})
}
