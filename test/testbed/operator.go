package testbed

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"kubeferry.dev/kubeferry/test/testbed/process"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// OperatorOptions describe one operator. The zero value runs it with its defaults.
type OperatorOptions struct {
	// Flags are added after the testbed's own.
	Flags []string
	// Env holds NAME=value entries, added to an environment that inherits nothing.
	Env []string
	// Kubeconfig replaces the default kubeconfig, which logs in as OperatorUser. Use it to test other permissions or to
	// connect through a proxy.
	Kubeconfig []byte
}

// Operator is the kubeferry binary, running `kubeferry run` against a hub.
type Operator struct {
	spec            process.Spec
	metrics, health string

	mu   sync.Mutex
	runs []*process.Process
}

// StartOperator runs the operator under the shipped RBAC and waits until /readyz succeeds, which does not mean that it is
// the leader. The caller must stop or kill it. Several operators can run against one hub.
func (h *Hub) StartOperator(ctx context.Context, options OperatorOptions) (*Operator, error) {
	binary, err := programs.Kubeferry(ctx)
	if err != nil {
		return nil, err
	}
	if options.Kubeconfig == nil {
		if options.Kubeconfig, err = h.AccountKubeconfig(ctx, OperatorNamespace, OperatorAccount); err != nil {
			return nil, err
		}
	}
	home, err := os.MkdirTemp(h.dir, "operator-")
	if err != nil {
		return nil, err
	}
	kubeconfig := filepath.Join(home, "kubeconfig")
	metricsPort, metricsErr := process.FreePort()
	healthPort, healthErr := process.FreePort()
	if err := errors.Join(metricsErr, healthErr, os.WriteFile(kubeconfig, options.Kubeconfig, 0o600)); err != nil {
		return nil, err
	}

	o := &Operator{metrics: process.Address(metricsPort), health: process.Address(healthPort)}
	o.spec = process.Spec{
		Path: binary,
		Args: append([]string{
			"run",
			"--kubeconfig=" + kubeconfig,
			"--namespace=" + OperatorNamespace,
			"--metrics-bind-address=" + o.metrics,
			"--health-probe-bind-address=" + o.health,
		}, options.Flags...),
		Env: append([]string{"HOME=" + home, "TMPDIR=" + home, "AWS_EC2_METADATA_DISABLED=true"}, options.Env...),
		Dir: home,
	}
	if err := o.start(ctx); err != nil {
		return nil, err
	}
	return o, nil
}

// Process returns the operator's latest process.
func (o *Operator) Process() *process.Process {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.runs[len(o.runs)-1]
}

// Logs returns everything that the operator has printed, across restarts.
func (o *Operator) Logs() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	var logs strings.Builder
	for _, run := range o.runs {
		logs.WriteString(run.Logs())
	}
	return logs.String()
}

// Metrics returns the operator's metrics in Prometheus's text format.
func (o *Operator) Metrics(ctx context.Context) (string, error) {
	return process.Get(ctx, http.DefaultClient, "http://"+o.metrics+"/metrics")
}

// HealthURL returns the URL under which /healthz and /readyz are served.
func (o *Operator) HealthURL() string { return "http://" + o.health }

// Stop sends SIGTERM, and returns an error unless the operator exits 0.
func (o *Operator) Stop() error { return o.Process().Stop() }

// Kill sends SIGKILL and waits for the operator to exit.
func (o *Operator) Kill() { o.Process().Kill() }

// Restart stops the operator if it is running, starts it as before, and waits until it is ready.
func (o *Operator) Restart(ctx context.Context) error {
	if o.Process().Running() {
		if err := o.Stop(); err != nil {
			return err
		}
	}
	return o.start(ctx)
}

func (o *Operator) start(ctx context.Context) error {
	run, err := process.StartReady(ctx, o.spec, process.Serving(http.DefaultClient, o.HealthURL()+"/readyz"))
	if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.runs = append(o.runs, run)
	return nil
}
