package testbed

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/test/testbed/process"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// The files in a cluster's directory.
const (
	caFile          = "ca.crt"
	servingCertFile = "serving.crt"
	servingKeyFile  = "serving.key"
	signerCertFile  = "signer.crt"
	signerKeyFile   = "signer.key"
	tokensFile      = "tokens.csv"
	auditPolicyFile = "audit-policy.yaml"
	auditLogFile    = "audit.log"

	// stateFolder holds the data that Recreate deletes.
	stateFolder  = "state"
	etcdFolder   = stateFolder + "/etcd"
	kubectlCache = stateFolder + "/kubectl"
)

// launchAttempts is more than one because Kubernetes' programs exit if a step of their start is slow, and count on being
// started again. The controller manager, for one, gives the API server ten seconds to answer.
const launchAttempts = 3

var controllers = []string{
	"namespace", "garbagecollector", "serviceaccount", "serviceaccount-token", "root-ca-cert-publisher",
	"clusterrole-aggregation", "resourcequota", "deployment", "replicaset", "job",
}

func (c *Cluster) startEtcd(ctx context.Context) error {
	port, err := process.FreePort()
	if err != nil {
		return err
	}
	c.etcdURL = "http://" + process.Address(port)
	c.etcd, err = c.launch(ctx, programs.Etcd, process.Serving(http.DefaultClient, c.etcdURL+"/health"),
		"--data-dir="+c.path(etcdFolder),
		"--listen-client-urls="+c.etcdURL,
		"--advertise-client-urls="+c.etcdURL,
		"--listen-peer-urls=http://"+process.Address(0),
		"--unsafe-no-fsync",
		"--heartbeat-interval=20", "--election-timeout=100", // Short timeouts let the only member become leader quickly.
		"--log-level=warn",
	)
	return err
}

// StartAPIServer starts the API server again after StopAPIServer, and waits until it serves every kind.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	if c.apiServer != nil && c.apiServer.Running() {
		return errors.New("the API server is running already; call StopAPIServer first")
	}
	admin, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return err
	}
	ready := func(ctx context.Context) error {
		if err := process.Serving(admin, c.Server()+"/readyz")(ctx); err != nil {
			return err
		}
		// The system namespaces are made in the background, this one last.
		return c.Client.Get(ctx, client.ObjectKey{Name: metav1.NamespaceDefault}, &corev1.Namespace{})
	}
	if c.apiServer, err = c.launch(ctx, programs.APIServer, ready, c.apiServerFlags()...); err != nil {
		return err
	}
	go retryCRDDeletions(c.Client, c.apiServer.Done())
	return c.WaitForCRDs(ctx)
}

func (c *Cluster) apiServerFlags() []string {
	flags := []string{
		"--etcd-servers=" + c.etcdURL,
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none", // Endpoints cannot hold a loopback address
		"--secure-port=" + strconv.Itoa(c.port),
		"--tls-cert-file=" + c.path(servingCertFile),
		"--tls-private-key-file=" + c.path(servingKeyFile),
		"--client-ca-file=" + c.path(caFile),
		"--token-auth-file=" + c.path(tokensFile),
		"--authorization-mode=RBAC",
		"--service-account-issuer=" + c.Server(),
		"--service-account-key-file=" + c.path(signerCertFile),
		"--service-account-signing-key-file=" + c.path(signerKeyFile),
		"--service-cluster-ip-range=10.0.0.0/16",
	}
	if !c.options.Controllers {
		// This plugin requires every pod's ServiceAccount to exist, and no controller would create the default one.
		flags = append(flags, "--disable-admission-plugins=ServiceAccount")
	}
	if !c.options.NoAudit {
		flags = append(flags,
			"--audit-policy-file="+c.path(auditPolicyFile),
			"--audit-log-path="+c.path(auditLogFile),
			"--audit-log-maxsize=100000", // megabytes, so that it never rotates
		)
	}
	return append(flags, c.options.APIServerFlags...)
}

func (c *Cluster) startControllers(ctx context.Context) (err error) {
	if !c.options.Controllers {
		return nil
	}
	ready := func(ctx context.Context) error {
		return c.Client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "default"}, &corev1.ServiceAccount{})
	}
	c.controllerManager, err = c.launch(ctx, programs.ControllerManager, ready,
		"--kubeconfig="+c.KubeconfigPath(),
		"--controllers="+strings.Join(controllers, ","),
		"--root-ca-file="+c.path(caFile),
		"--service-account-private-key-file="+c.path(signerKeyFile),
		"--secure-port=0",
		"--leader-elect=false",
		"--kube-api-qps=500", "--kube-api-burst=1000",
	)
	return err
}

// launch starts a program and waits until it is ready. If it fails, nothing is left running.
func (c *Cluster) launch(ctx context.Context, program programs.Program, ready process.Probe, flags ...string) (*process.Process, error) {
	path, err := program.Path(ctx)
	if err != nil {
		return nil, err
	}
	spec := process.Spec{
		Path: path,
		Args: flags,
		Env:  []string{"GOGC=200"}, // processor time is scarcer than memory
		Dir:  c.dir,
	}
	for attempt := 1; ; attempt++ {
		p, err := process.StartReady(ctx, spec, ready)
		if !errors.Is(err, process.ErrEndedEarly) || attempt == launchAttempts {
			return p, err
		}
	}
}
