package argocd

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// InstallCRDs adds Argo CD's kinds to a cluster, and waits until they are served. It starts no controller.
func InstallCRDs(ctx context.Context, cluster *testbed.Cluster) error {
	source, err := programs.ArgoCD.SourceDir(ctx)
	if err != nil {
		return err
	}
	// Server-side, because the ApplicationSet's schema is too long for kubectl's last-applied annotation.
	if _, err := cluster.Kubectl(ctx, "apply", "--server-side", "-k", filepath.Join(source, "manifests", "crds")); err != nil {
		return err
	}
	return cluster.WaitForCRDs(ctx)
}

// BuildDecoder brings bin/argocd-decoder up to date with test/argocd/decoder, and returns its path.
func BuildDecoder(ctx context.Context) (string, error) {
	root, err := programs.Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", "argocd-decoder")
	_, err = goInArgoCDModule(ctx, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./decoder")
	return path, err
}

func goInArgoCDModule(ctx context.Context, args ...string) ([]byte, error) {
	root, err := programs.Root()
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = filepath.Join(root, "test", "argocd")
	cmd.Env = append(os.Environ(), "GOWORK=off")
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s%s", cmd, err, out, &stderr)
	}
	return out, nil
}
