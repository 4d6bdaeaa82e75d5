package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"kubeferry.dev/kubeferry/test/testbed/programs"
)

const (
	folder = "dist"
	// devImage is how the kustomize bases and the chart's values name the image.
	devImage = "image: kubeferry:dev\n"
)

type release struct {
	version, image string
	platforms      []string
	static         bool
}

// write must run in the repository root. It writes the checksums last, so their presence shows that the release is complete.
func (r release) write(ctx context.Context) error {
	if err := os.RemoveAll(folder); err != nil {
		return err
	}
	if err := os.Mkdir(folder, 0o755); err != nil {
		return err
	}
	if err := r.writeManifest(ctx); err != nil {
		return fmt.Errorf("install.yaml: %w", err)
	}
	if err := r.writeChart(ctx); err != nil {
		return fmt.Errorf("the chart: %w", err)
	}
	for _, platform := range r.platforms {
		if err := r.writeBinary(ctx, platform); err != nil {
			return fmt.Errorf("the binary for %s: %w", platform, err)
		}
	}
	return writeChecksums()
}

func (r release) writeManifest(ctx context.Context) error {
	manifest, err := output(ctx, programs.Kubectl, "kustomize", "config/default")
	if err != nil {
		return err
	}
	return r.writeWithImage(filepath.Join(folder, "install.yaml"), manifest)
}

func (r release) writeChart(ctx context.Context) error {
	chart, err := os.MkdirTemp("", "kubeferry-chart-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(chart)
	if err := os.CopyFS(chart, os.DirFS("config/chart")); err != nil {
		return err
	}
	path := filepath.Join(chart, "values.yaml")
	values, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := r.writeWithImage(path, values); err != nil {
		return err
	}
	_, err = output(ctx, programs.Helm, "package", chart, "--destination", folder, "--version", chartVersion(r.version), "--app-version", r.version)
	return err
}

// chartVersion returns the semantic version that Helm requires. Without a tag, the version is only a commit hash.
func chartVersion(name string) string {
	if semantic, err := version.ParseSemantic(name); err == nil {
		return semantic.String()
	}
	return "0.0.0+" + strings.ReplaceAll(name, "_", "-")
}

func (r release) writeWithImage(path string, yaml []byte) error {
	if !bytes.Contains(yaml, []byte(devImage)) {
		return fmt.Errorf("there is no line %q to put the image in", devImage)
	}
	return os.WriteFile(path, bytes.ReplaceAll(yaml, []byte(devImage), fmt.Appendf(nil, "image: %q\n", r.image)), 0o644)
}

// writeBinary builds as the Dockerfile does.
func (r release) writeBinary(ctx context.Context, platform string) error {
	goos, goarch, _ := strings.Cut(platform, "/")
	path := filepath.Join(folder, fmt.Sprintf("kubeferry_%s_%s_%s", r.version, goos, goarch))
	if goos == "windows" {
		path += ".exe"
	}
	fmt.Fprintln(os.Stderr, "dist: building", path)

	build := exec.CommandContext(ctx, "go", "build", "-o", path, "-ldflags", "-s -w -X kubeferry.dev/kubeferry/internal/version.Version="+r.version)
	build.Env = append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch)
	if r.static {
		build.Env = append(build.Env, "CGO_ENABLED=0")
		build.Args = append(build.Args, "-trimpath")
	}
	build.Args = append(build.Args, "./cmd/kubeferry")
	build.Stderr = os.Stderr
	return build.Run()
}

// writeChecksums writes the format that sha256sum --check reads.
func writeChecksums() error {
	files, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	var sums []byte
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(folder, file.Name()))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), file.Name())
	}
	return os.WriteFile(filepath.Join(folder, "checksums.txt"), sums, 0o644)
}

func output(ctx context.Context, program programs.Program, args ...string) ([]byte, error) {
	path, err := program.Path(ctx)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stderr = os.Stderr
	return cmd.Output()
}
