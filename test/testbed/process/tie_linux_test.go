package process_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/testbed/process"
)

// asParent makes the test binary start a child, print its id and wait.
const asParent = "KUBEFERRY_TEST_AS_PARENT"

func TestMain(m *testing.M) {
	if os.Getenv(asParent) == "" {
		m.Run()
		return
	}
	child, err := process.Start(shell("exec sleep 300"))
	if err != nil {
		panic(err)
	}
	fmt.Println(child.PID())
	_ = child.Wait(context.Background())
}

func TestAChildDoesNotOutliveAKilledParent(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	parent, err := process.Start(process.Spec{Path: self, Env: []string{asParent + "=1"}})
	require.NoError(t, err)
	t.Cleanup(parent.Kill)

	child := awaitLine(t, parent)
	gone := func() bool {
		status, err := os.ReadFile("/proc/" + child + "/status")
		return err != nil || strings.Contains(string(status), "zombie")
	}
	require.False(t, gone())

	parent.Kill()
	require.Eventually(t, gone, time.Minute, 10*time.Millisecond)
}
