package testbed

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"

	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// Kubectl runs kubectl as an administrator in the top folder of the checkout.
// It returns the standard output; an error quotes the standard error.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	return c.kubectl(ctx, "", args...)
}

// Apply gives a manifest of one or more documents to kubectl apply.
func (c *Cluster) Apply(ctx context.Context, manifest string) error {
	_, err := c.kubectl(ctx, manifest, "apply", "-f", "-")
	return err
}

func (c *Cluster) kubectl(ctx context.Context, input string, args ...string) (string, error) {
	path, err := programs.Kubectl.Path(ctx)
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	if cmd.Dir, err = programs.Root(); err != nil {
		return "", err
	}
	var stderr bytes.Buffer
	cmd.Env = []string{"KUBECONFIG=" + c.KubeconfigPath(), "HOME=" + c.path(kubectlCache)}
	cmd.Stdin = strings.NewReader(input)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), err
}
