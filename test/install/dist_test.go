package install

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/process"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

const (
	releaseTag   = "v0.7.1"
	releaseImage = "localhost:5000/kubeferry:" + releaseTag
)

func TestRelease(t *testing.T) {
	t.Parallel()
	clone, installDir := taggedCopy(t), t.TempDir()
	// STATIC=false keeps Go's default build flags. Any others would compile every dependency again.
	mustRun(t, commandIn(t, clone, "make", "dist", "STATIC=false", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH, "IMAGE="+releaseImage))
	install := commandIn(t, clone, "go", "install", "-buildvcs=true", "./cmd/kubeferry")
	install.Env = append(install.Env, "GOBIN="+installDir)
	mustRun(t, install)
	dist := filepath.Join(installDir, "dist")
	require.NoError(t, os.Rename(filepath.Join(clone, "dist"), dist))
	require.NoError(t, os.RemoveAll(clone))

	binary, packaged := fmt.Sprintf("kubeferry_%s_%s_%s", releaseTag, runtime.GOOS, runtime.GOARCH), "kubeferry-0.7.1.tgz"
	t.Run("the checksums cover every file", func(t *testing.T) {
		var want strings.Builder
		for _, name := range []string{"install.yaml", packaged, binary} {
			fmt.Fprintf(&want, "%x  %s\n", sha256.Sum256([]byte(read(t, filepath.Join(dist, name)))), name)
		}
		assert.Equal(t, want.String(), read(t, filepath.Join(dist, "checksums.txt")))
	})

	t.Run("the packaged chart installs what install.yaml does, with the image and the version", func(t *testing.T) {
		rendered := mustRun(t, offlineCommand(t, programs.Helm, "template", "kubeferry", filepath.Join(dist, packaged), "--namespace", testbed.OperatorNamespace))
		assert.Contains(t, rendered, `app.kubernetes.io/version: "`+releaseTag+`"`)
		want := normalizedObjects(t, read(t, filepath.Join(dist, "install.yaml")))
		assert.Contains(t, want["Deployment kubeferry-system/kubeferry"], "image: "+releaseImage+"\n")
		delete(want, "Namespace "+testbed.OperatorNamespace)
		assert.Equal(t, want, normalizedObjects(t, rendered))
	})

	hub := &testbed.Hub{Cluster: testbed.NewCluster(t, testbed.Options{Name: "hub"})}
	kubectl(t, hub.Cluster, "apply", "-f", filepath.Join(dist, "install.yaml"))
	require.NoError(t, hub.WaitForCRDs(t.Context()))
	createNamespaces(t, hub, "argocd", "dist", "go-install")

	for _, c := range []struct{ name, path, host string }{
		{"dist", filepath.Join(dist, binary), "127.0.0.1"},
		{"go-install", filepath.Join(installDir, "kubeferry"), "localhost"},
	} {
		t.Run("the binary from "+c.name+" knows its version, and registers a cluster", func(t *testing.T) {
			assert.Contains(t, mustRun(t, commandIn(t, installDir, c.path, "version")), "kubeferry "+releaseTag+" (")
			runInEmptyDir(t, hub, c.path)
			register(t, hub, testbed.OperatorNamespace, c.name, c.host)
		})
	}
}

// commandIn returns a command that runs in a folder. It drops the environment variables that a parent make or git may have
// set.
func commandIn(t *testing.T, folder, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = folder
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "GIT_") && !strings.HasPrefix(variable, "MAKEFLAGS=") && !strings.HasPrefix(variable, "VERSION=") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	return cmd
}

// taggedCopy copies the working tree into a new git repository, commits it, and tags the commit as releaseTag.
func taggedCopy(t *testing.T) string {
	t.Helper()
	clone := t.TempDir()
	entries, err := os.ReadDir(root)
	require.NoError(t, err)
	for _, entry := range entries {
		from, to := filepath.Join(root, entry.Name()), filepath.Join(clone, entry.Name())
		switch name := entry.Name(); {
		case name == "bin", name == "dist", strings.HasPrefix(name, ".") && name != ".gitignore":
		case entry.IsDir():
			require.NoError(t, os.CopyFS(to, os.DirFS(from)))
		default:
			write(t, to, read(t, from))
		}
	}
	for _, args := range []string{"init", "add .", "-c user.name=test -c user.email=test@localhost commit -m release", "tag " + releaseTag} {
		git := commandIn(t, clone, "git", strings.Fields(args)...)
		git.Env = append(git.Env, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
		mustRun(t, git)
	}
	return clone
}

// runInEmptyDir runs a binary in an empty folder until the test ends, with the flags and the account of the hub's Deployment.
func runInEmptyDir(t *testing.T, hub *testbed.Hub, binary string) {
	t.Helper()
	flags, err := hub.ShippedFlags(t.Context(), testbed.OperatorNamespace, "kubeferry")
	require.NoError(t, err)
	login, err := hub.AccountKubeconfig(t.Context(), testbed.OperatorNamespace, testbed.OperatorAccount)
	require.NoError(t, err)
	home := t.TempDir()
	write(t, filepath.Join(home, "kubeconfig"), string(login))
	port, err := process.FreePort()
	require.NoError(t, err)

	operator, err := process.StartReady(t.Context(), process.Spec{
		Path: binary, Dir: home, Env: []string{"HOME=" + home, "KUBECONFIG=kubeconfig"},
		Args: append([]string{
			"run", "--namespace=" + testbed.OperatorNamespace, "--metrics-bind-address=0", "--health-probe-bind-address=" + process.Address(port),
		}, flags...),
	}, process.Serving(http.DefaultClient, "http://"+process.Address(port)+"/readyz"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, operator.Stop(), operator.Logs()) })
}
