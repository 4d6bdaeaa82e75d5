// Package clusterapi runs the real Cluster API core manager against a testbed cluster, with its admission and conversion
// webhooks, and with the rights that its own manifests give it. The version is that of test/pins/cluster-api.
//
// No provider runs. [Objects] describes a cluster that the test has started itself, and the manager writes its kubeconfig.
//
// The manager has no flag for its webhook's address, so that one port is open on every interface.
package clusterapi

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/pki"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/process"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// The service account that Cluster API's manifests create for the manager.
const (
	managerNamespace = "capi-system"
	managerAccount   = "capi-manager"
)

// logLines is how much of the manager's log a failed test shows.
const logLines = 40

// Run installs Cluster API in hub, and runs its manager until the test ends.
// The hub needs testbed.Options.Controllers, because the manager's role is aggregated.
func Run(t testing.TB, hub *testbed.Cluster) {
	t.Helper()
	manager, err := start(t.Context(), hub, t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() {
		manager.Kill()
		if t.Failed() {
			t.Logf("last lines of Cluster API's log:\n%s", process.Tail(manager.Logs(), logLines))
		}
	})
}

// start returns once the webhooks are served.
func start(ctx context.Context, hub *testbed.Cluster, dir string) (*process.Process, error) {
	path, err := programs.ClusterAPI.Path(ctx)
	if err != nil {
		return nil, err
	}
	webhookPort, err := process.FreePort()
	if err != nil {
		return nil, err
	}
	healthPort, err := process.FreePort()
	if err != nil {
		return nil, err
	}
	ca := pki.NewCA("cluster-api")
	if err := install(ctx, hub, webhookServer{url: "https://" + process.Address(webhookPort), ca: ca.Cert}); err != nil {
		return nil, err
	}
	kubeconfig, err := hub.AccountKubeconfig(ctx, managerNamespace, managerAccount)
	if err != nil {
		return nil, err
	}
	serving := ca.Server("127.0.0.1")
	for name, content := range map[string][]byte{"kubeconfig": kubeconfig, "tls.crt": serving.Cert, "tls.key": serving.Key} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return nil, err
		}
	}
	return process.StartReady(ctx, process.Spec{
		Path: path,
		Args: []string{
			"--kubeconfig=" + filepath.Join(dir, "kubeconfig"),
			"--webhook-port=" + strconv.Itoa(webhookPort), "--webhook-cert-dir=" + dir,
			"--health-addr=" + process.Address(healthPort), "--diagnostics-address=0",
		},
		Dir: dir,
	}, process.Serving(http.DefaultClient, "http://"+process.Address(healthPort)+"/readyz"))
}
