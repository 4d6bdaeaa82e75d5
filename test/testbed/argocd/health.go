package argocd

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// HealthChecks is the path, from the top of the checkout, of the health checks that kubeferry ships.
const HealthChecks = "config/components/argocd-health/argocd-cm.yaml"

// Health is Argo CD's assessment of one object.
type Health struct{ Status, Message string }

var printedHealth = regexp.MustCompile(`(?m)^STATUS: (.*)\nMESSAGE: (.*)$`)

// AssessHealth has Argo CD's command line run HealthChecks on an object, which must have its apiVersion and kind.
// It needs no cluster and no running Argo CD.
func AssessHealth(ctx context.Context, object client.Object) (Health, error) {
	path, err := programs.ArgoCD.Path(ctx)
	if err != nil {
		return Health{}, err
	}
	root, err := programs.Root()
	if err != nil {
		return Health{}, err
	}
	manifest, err := json.Marshal(object)
	if err != nil {
		return Health{}, err
	}
	dir, err := os.MkdirTemp("", "kubeferry-argocd-")
	if err != nil {
		return Health{}, err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "object.json")
	if err := os.WriteFile(file, manifest, 0o600); err != nil {
		return Health{}, err
	}

	cmd := exec.CommandContext(ctx, path, "admin", "settings", "resource-overrides", "health", file, "--argocd-cm-path", filepath.Join(root, HealthChecks))
	cmd.Env = []string{"ARGOCD_BINARY_NAME=argocd", "HOME=" + dir}
	out, err := cmd.CombinedOutput()
	if err != nil {
		return Health{}, fmt.Errorf("%s: %w: %s", cmd, err, out)
	}
	match := printedHealth.FindStringSubmatch(string(out))
	if match == nil {
		return Health{}, fmt.Errorf("%s printed no health: %s", cmd, out)
	}
	return Health{Status: match[1], Message: match[2]}, nil
}
