// Package webhook is `kubeferry webhook`, a mutating admission webhook. If a new pod names ServiceAccountImports in an annotation,
// it mounts their token Secrets into the pod.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/go-logr/logr"
	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/watchdog"
	"kubeferry.dev/kubeferry/internal/version"
)

// DefaultName is the name of the namespace, and of the objects in it, in the manifests under config/webhook.
const DefaultName = "kubeferry-webhook"

// hookPath is the path in the MutatingWebhookConfiguration.
const hookPath = "/mount-imports"

// Options are the flags of `kubeferry webhook`.
type Options struct {
	// Name is shared by three objects: the webhook's Service and its certificate Secret, both in Namespace, and the
	// MutatingWebhookConfiguration.
	Namespace, Name string
	// CertDir is where the certificate Secret is mounted. The webhook never writes there: it updates the Secret, and the kubelet
	// updates the files.
	CertDir string

	Address, MetricsAddress, HealthAddress string
}

// serverName is the name that the API server looks for in the certificate.
func (o Options) serverName() string { return o.Name + "." + o.Namespace + ".svc" }

// validate checks the flags, and returns the host and the port to listen on.
func (o Options) validate() (host string, port int, err error) {
	var errs []error
	if len(validation.IsDNS1123Label(o.Namespace)) > 0 {
		errs = append(errs, fmt.Errorf("--namespace: %q is not the name of a namespace", o.Namespace))
	}
	if len(validation.IsDNS1123Label(o.Name)) > 0 {
		errs = append(errs, fmt.Errorf("--name: %q is not the name of a Service", o.Name))
	}
	if o.CertDir == "" {
		errs = append(errs, errors.New("--cert-dir is empty; name the folder where the webhook's Secret is mounted"))
	}
	host, digits, _ := net.SplitHostPort(o.Address)
	port, _ = strconv.Atoi(digits) // A malformed address gives 0, which is not valid.
	if len(validation.IsValidPortNum(port)) > 0 {
		errs = append(errs, fmt.Errorf("--bind-address: %q is not of the form [host]:port, such as :9443", o.Address))
	}
	return host, port, errors.Join(errs...)
}

// Run serves the webhook until ctx ends.
func Run(ctx context.Context, config *rest.Config, opts Options, log logr.Logger) error {
	host, port, err := opts.validate()
	if err != nil {
		return err
	}
	mgr, err := newManager(config, opts, log)
	if err != nil {
		return err
	}
	if err := mgr.GetAPIReader().Get(ctx, types.NamespacedName{Namespace: opts.Namespace, Name: opts.Name}, &corev1.Secret{}); err != nil {
		return fmt.Errorf("cannot read Secret %s/%s, which keeps the certificate; apply config/webhook: %w", opts.Namespace, opts.Name, err)
	}

	server := webhook.NewServer(webhook.Options{Host: host, Port: port, CertDir: opts.CertDir})
	server.Register(hookPath, &webhook.Admission{Handler: podHandler{mgr.GetAPIReader()}})
	err = errors.Join(
		rotator.AddRotator(mgr, newRotator(opts)),
		// The server cannot start without a certificate. On a first start, the rotator has yet to write one into the Secret.
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			if !waitForCertificate(ctx, opts.CertDir) {
				return nil // The process is shutting down.
			}
			return server.Start(ctx)
		})),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("certificate", certificateCheck(mgr.GetCache(), dialAddress(host, port), opts)),
	)
	if err != nil {
		return err
	}
	log.Info("Starting", "version", version.String(), "service", opts.serverName())
	return mgr.Start(ctx)
}

// newManager returns a manager that caches only objects named opts.Name: the Secret and the MutatingWebhookConfiguration.
func newManager(config *rest.Config, opts Options, log logr.Logger) (manager.Manager, error) {
	return manager.New(watchdog.Configure(kube.Tune(config), watchdog.DefaultTimeout), manager.Options{
		Scheme: kube.FullScheme, Logger: log.V(1),
		Cache:                  cache.Options{DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", opts.Name)},
		Metrics:                metricsserver.Options{BindAddress: opts.MetricsAddress},
		HealthProbeBindAddress: opts.HealthAddress,
	})
}

// dialAddress returns the address at which this process can connect to its own listener.
func dialAddress(host string, port int) string {
	if ip, _ := netip.ParseAddr(host); host == "" || ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}
