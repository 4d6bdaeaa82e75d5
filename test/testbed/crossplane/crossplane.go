// Package crossplane runs a real Crossplane against a testbed cluster: its core and its RBAC manager, each under
// the account that Crossplane's chart gives it, and the composition function in test/crossplane. No provider runs.
//
// The RBAC manager always serves its metrics on port 8080, so a machine can run only one Crossplane at a time.
package crossplane

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"

	"kubeferry.dev/kubeferry/test/pki"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/process"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// Namespace is where Crossplane is installed.
const Namespace = "crossplane-system"

const (
	// The service accounts of the chart.
	coreAccount = "crossplane"
	rbacAccount = "rbac-manager"

	rbacMetricsPort = 8080

	initTimeout = 3 * time.Minute
	// logLines is how much of each log a failed test shows.
	logLines = 30
)

// installation is a Crossplane that is being started for a test.
type installation struct {
	t   testing.TB
	hub *testbed.Cluster
	// program is Crossplane's binary, and source its module's folder.
	program, source string
	dir             string
	// ca signs the certificates with which Crossplane and the function talk to each other.
	ca *pki.CA
}

// Run installs Crossplane in hub, runs it for as long as the test lasts, and shows its logs if the test fails.
// The hub must have Controllers, because Crossplane's roles are aggregated.
func Run(t testing.TB, hub *testbed.Cluster) {
	t.Helper()
	program, err := programs.Crossplane.Path(t.Context())
	require.NoError(t, err)
	source, err := programs.Crossplane.SourceDir(t.Context())
	require.NoError(t, err)

	i := &installation{t: t, hub: hub, program: program, source: source, dir: t.TempDir(), ca: pki.NewCA("crossplane")}
	i.installChart()
	i.initialize()
	i.startRBACManager()
	i.startCore()
	i.startFunction()
}

// installChart installs Crossplane's own chart with no replicas, for its accounts and roles.
func (i *installation) installChart() {
	path, err := programs.Helm.Path(i.t.Context())
	require.NoError(i.t, err)
	helm := exec.CommandContext(i.t.Context(), path, "install", "crossplane", filepath.Join(i.source, "cluster", "charts", "crossplane"),
		"--namespace="+Namespace, "--create-namespace", "--set=replicas=0,rbacManager.replicas=0,webhooks.enabled=false")
	helm.Env = []string{"KUBECONFIG=" + i.hub.KubeconfigPath(), "HOME=" + i.dir}
	out, err := helm.CombinedOutput()
	require.NoError(i.t, err, "%s: %s", helm, out)
}

// initialize runs the chart's init container, which installs the CRDs. As a kubelet would, it
// tries again after a failure: the roles may not be aggregated yet, or a new CRD not yet served.
func (i *installation) initialize() {
	spec := i.spec(coreAccount, "core", "init", "--enable-webhooks=false", "--cr-ds-path="+filepath.Join(i.source, "cluster", "crds"),
		"--tlsca-secret-name=crossplane-root-ca", "--tls-client-secret-name=crossplane-tls-client")
	var last error
	err := wait.PollUntilContextTimeout(i.t.Context(), time.Second, initTimeout, true, func(ctx context.Context) (bool, error) {
		p, err := process.Start(spec)
		if err != nil {
			return false, err
		}
		last = p.Wait(ctx)
		return last == nil, nil
	})
	require.NoError(i.t, err, "%v", last)
	require.NoError(i.t, i.hub.WaitForCRDs(i.t.Context()))
}

func (i *installation) startRBACManager() {
	require.NoError(i.t, process.Reserve(rbacMetricsPort), "Crossplane's RBAC manager needs port %d, and has no flag to change it", rbacMetricsPort)
	i.start(i.spec(rbacAccount, "rbac", "start", "--provider-clusterrole=crossplane:allowed-provider-permissions"), rbacMetricsPort)
}

func (i *installation) startCore() {
	port, err := process.FreePort()
	require.NoError(i.t, err)
	client := i.ca.Client(coreAccount)
	i.write("ca.crt", i.ca.Cert)
	i.write("tls.crt", client.Cert)
	i.write("tls.key", client.Key)
	i.start(i.spec(coreAccount, "core", "start", "--enable-webhooks=false", "--package-runtime=External",
		"--tls-client-certs-dir="+i.dir, "--xpkg-cache-dir="+filepath.Join(i.dir, "packages"),
		"--metrics-port=0", "--health-probe-port="+strconv.Itoa(port)), port)
}

// spec describes a command of Crossplane that logs in as one of the chart's accounts.
func (i *installation) spec(account string, args ...string) process.Spec {
	kubeconfig, err := i.hub.AccountKubeconfig(i.t.Context(), Namespace, account)
	require.NoError(i.t, err)
	return process.Spec{
		Name: fmt.Sprintf("crossplane %s %s", args[0], args[1]),
		Path: i.program,
		Args: args,
		Env:  []string{"KUBECONFIG=" + i.write(account+".kubeconfig", kubeconfig), "HOME=" + i.dir, "AWS_EC2_METADATA_DISABLED=true"},
		Dir:  i.dir,
	}
}

// start runs a process until the test ends, and waits until it listens on a port.
func (i *installation) start(spec process.Spec, port int) {
	p, err := process.StartReady(i.t.Context(), spec, process.Listening(process.Address(port)))
	require.NoError(i.t, err)
	i.t.Cleanup(func() {
		p.Kill()
		if i.t.Failed() {
			i.t.Logf("last lines of the log of %s:\n%s", p.Name(), process.Tail(p.Logs(), logLines))
		}
	})
}

// write writes a file in the installation's folder, and returns its path.
func (i *installation) write(name string, content []byte) string {
	path := filepath.Join(i.dir, name)
	require.NoError(i.t, os.WriteFile(path, content, 0o600))
	return path
}
