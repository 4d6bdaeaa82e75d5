package argocd

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// InstallCRDs adds some of Argo CD's kinds to a cluster, and waits until they are served. It starts no controller.
// The schemas are large, above all the ApplicationSet's, so name only the kinds that the test needs.
func InstallCRDs(ctx context.Context, cluster *testbed.Cluster, kinds ...string) error {
	source, err := programs.ArgoCD.SourceDir(ctx)
	if err != nil {
		return err
	}
	for _, kind := range kinds {
		if err := applyWithoutPods(ctx, cluster, filepath.Join(source, "manifests", "crds", strings.ToLower(kind)+"-crd.yaml")); err != nil {
			return err
		}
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
