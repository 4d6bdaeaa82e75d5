package operator

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"

	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/selector"
)

// The defaults of the namespaces.
const (
	DefaultNamespace       = "kubeferry-system"
	DefaultArgoCDNamespace = "argocd"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// Options are the flags of `kubeferry run`.
type Options struct {
	Namespace         string
	ArgoCDNamespace   string
	TrustedNamespaces string
	InstanceID        string
	WatchNamespaces   []string
	Annotations       []string

	DryRun        bool
	ProbeInterval time.Duration
	WatchSilence  time.Duration
	LeaderElect   bool

	MetricsAddress, HealthAddress, ProfilingAddress string

	// Out is where a dry run prints.
	Out io.Writer
	// Clock times grace periods and renewals. Nil is the real one.
	Clock clock.WithTicker
}

// complete fills in the defaults, and returns the trust that the options describe.
func (o *Options) complete() (access.Policy, error) {
	if o.Namespace == "" {
		pod, _ := os.ReadFile(podNamespaceFile)
		o.Namespace = cmp.Or(strings.TrimSpace(string(pod)), DefaultNamespace)
	}
	if o.Clock == nil {
		o.Clock = clock.RealClock{}
	}
	faults := []error{checkNamespace("--namespace", o.Namespace), checkNamespace("--argocd-namespace", o.ArgoCDNamespace)}
	if o.WatchNamespaces = selector.Split(strings.Join(o.WatchNamespaces, ",")); len(o.WatchNamespaces) > 0 {
		for _, namespace := range o.WatchNamespaces {
			faults = append(faults, checkNamespace("--watch-namespaces", namespace))
		}
		o.WatchNamespaces = including(o.WatchNamespaces, o.Namespace)
	}
	if problems := validation.IsValidLabelValue(o.InstanceID); len(problems) > 0 {
		faults = append(faults, fmt.Errorf("--instance-id %q goes into a label: %s", o.InstanceID, problems[0]))
	}
	if o.ProbeInterval < 0 {
		faults = append(faults, errors.New("--probe-interval is negative; 0 turns probes off"))
	}
	trusted, err := selector.CompileList(o.TrustedNamespaces)
	if err != nil {
		faults = append(faults, fmt.Errorf("--trusted-namespaces: %w", err))
	}
	return access.Policy{Namespace: o.Namespace, ArgoCDNamespace: o.ArgoCDNamespace, Trusted: trusted}, errors.Join(faults...)
}

// elects is false in a dry run, which must not take the lead from the operator that does the work.
func (o *Options) elects() bool { return o.LeaderElect && !o.DryRun }

func checkNamespace(flag, name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%s: %q is not the name of a namespace", flag, name)
	}
	return nil
}

// including returns a limited list of namespaces with one more. The empty list, which means all, stays empty.
func including(namespaces []string, namespace string) []string {
	if len(namespaces) == 0 {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(namespaces), namespace))))
}
