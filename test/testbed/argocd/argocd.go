// Package argocd runs a real Argo CD against a testbed cluster: the repo server, the application
// controller and the ApplicationSet controller. Each has the rights that Argo CD's own manifests give it.
// The version is that of test/pins/argocd, or 2.14 with KUBEFERRY_ARGOCD=2.14.
package argocd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/process"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// Namespace is where Argo CD looks for clusters and Applications.
const Namespace = "argocd"

// Argo CD's programs. Each has a service account of the same name.
const (
	repoServer               = "argocd-repo-server"
	applicationController    = "argocd-application-controller"
	applicationSetController = "argocd-applicationset-controller"
)

// logLines is how much of each log a failed test shows.
const logLines = 40

// ArgoCD is a running Argo CD.
type ArgoCD struct {
	dir       string
	redis     *miniredis.Miniredis
	processes []*process.Process
}

// New starts an Argo CD that lasts as long as the test, and shows its logs if the test fails.
// Its resync period is one hour, so anything that it deploys during the test was triggered by a change.
func New(t testing.TB, hub *testbed.Cluster) *ArgoCD {
	t.Helper()
	a, err := Start(t.Context(), hub, time.Hour)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, a.Close())
		if t.Failed() {
			for _, p := range a.processes {
				t.Logf("last lines of the log of %s:\n%s", p.Name(), process.Tail(p.Logs(), logLines))
			}
		}
	})
	return a
}

// Start installs Argo CD in hub, with a project "default" that allows everything, and runs it. The caller closes it.
// resync is how often Argo CD compares an Application with its cluster when nothing has changed.
func Start(ctx context.Context, hub *testbed.Cluster, resync time.Duration) (*ArgoCD, error) {
	dir, err := os.MkdirTemp("", "kubeferry-argocd-")
	if err != nil {
		return nil, err
	}
	a := &ArgoCD{dir: dir, redis: miniredis.NewMiniRedis()}
	if err := errors.Join(a.install(ctx, hub), a.redis.Start()); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	if err := a.run(ctx, resync); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// Close ends Argo CD's processes and removes its files. What it put in the hub stays.
func (a *ArgoCD) Close() error {
	for _, p := range a.processes {
		p.Kill()
	}
	a.redis.Close()
	return os.RemoveAll(a.dir)
}

func (a *ArgoCD) run(ctx context.Context, resync time.Duration) error {
	repoAddress, err := a.runRepoServer(ctx)
	if err != nil {
		return err
	}
	_, applicationsErr := a.launch(ctx, applicationController,
		"--repo-server="+repoAddress, "--repo-server-plaintext",
		"--redis="+a.redis.Addr(),
		"--commit-server="+process.Address(1), // never called; the default is a Service's name
		"--metrics-port=0",
		"--app-resync="+strconv.Itoa(int(resync.Seconds())),
	)
	_, setsErr := a.launch(ctx, applicationSetController,
		"--argocd-repo-server="+repoAddress, "--repo-server-plaintext",
		"--metrics-addr=0", "--probe-addr=0", "--webhook-addr="+process.Address(0),
		"--enable-scm-providers=false",
	)
	return errors.Join(applicationsErr, setsErr)
}

// runRepoServer starts the repo server, and returns its address once it listens.
func (a *ArgoCD) runRepoServer(ctx context.Context) (string, error) {
	version, err := programs.ArgoCD.Version(ctx)
	if err != nil {
		return "", err
	}
	port, err := process.FreePort()
	if err != nil {
		return "", err
	}
	flags := []string{
		"--address=127.0.0.1", "--port=" + strconv.Itoa(port), "--disable-tls",
		"--metrics-address=127.0.0.1", "--metrics-port=0",
		"--redis=" + a.redis.Addr(),
	}
	if !strings.HasPrefix(version, "v2.") {
		flags = append(flags, "--client-ca-path=") // its default is refused together with --disable-tls
	}
	server, err := a.launch(ctx, repoServer, flags...)
	if err != nil {
		return "", err
	}
	return process.Address(port), server.WaitReady(ctx, process.Listening(process.Address(port)))
}

func (a *ArgoCD) launch(ctx context.Context, name string, flags ...string) (*process.Process, error) {
	path, err := programs.ArgoCD.Path(ctx)
	if err != nil {
		return nil, err
	}
	p, err := process.Start(process.Spec{
		Name: name,
		Path: path,
		Args: flags,
		Env:  append(a.environment(), "ARGOCD_BINARY_NAME="+name, "KUBECONFIG="+a.kubeconfigPath(name)),
		Dir:  a.dir,
	})
	if err != nil {
		return nil, fmt.Errorf("running Argo CD: %w", err)
	}
	a.processes = append(a.processes, p)
	return p, nil
}

func (a *ArgoCD) environment() []string {
	return []string{
		"PATH=" + a.dir + string(os.PathListSeparator) + os.Getenv("PATH"), // for gitVerifyWrapper and git
		"HOME=" + a.dir,
		"TMPDIR=" + a.dir,
		"ARGOCD_ASK_PASS_SOCK=" + a.path("ask-pass.sock"),
		"ARGOCD_GPG_ENABLED=false",
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

func (a *ArgoCD) kubeconfigPath(account string) string { return a.path(account + ".kubeconfig") }

func (a *ArgoCD) path(name string) string { return filepath.Join(a.dir, name) }
