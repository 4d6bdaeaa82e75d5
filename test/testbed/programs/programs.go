// Package programs builds the real programs that tests run, from the Go modules
// that pin them, and keeps them in the user's cache folder by version.
package programs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Program is a program that is built on first use.
type Program struct {
	name string
	pkg  string
	pin  *pin
}

// The programs.
var (
	Etcd              = Program{"etcd", "go.etcd.io/etcd/server/v3", kubernetes}
	APIServer         = Program{"kube-apiserver", "k8s.io/kubernetes/cmd/kube-apiserver", kubernetes}
	ControllerManager = Program{"kube-controller-manager", "k8s.io/kubernetes/cmd/kube-controller-manager", kubernetes}
	Kubectl           = Program{"kubectl", "k8s.io/kubernetes/cmd/kubectl", kubernetes}
	Helm              = Program{"helm", "helm.sh/helm/v4/cmd/helm", helm}
	// ArgoCD is all of Argo CD's programs in one: ARGOCD_BINARY_NAME picks which runs.
	ArgoCD = Program{"argocd", "github.com/argoproj/argo-cd/v2/cmd", argoCD}
)

// All lists every program.
var All = []Program{Etcd, APIServer, ControllerManager, Kubectl, Helm, ArgoCD}

// pin is a module under test/ whose go.mod fixes the version of some programs.
type pin struct {
	folder  string
	module  string
	ldflags func(version string) string
}

var (
	kubernetes = &pin{"kubernetes", "k8s.io/kubernetes", func(version string) string {
		// Without these the API server calls itself v0.0.0.
		major, rest, _ := strings.Cut(strings.TrimPrefix(version, "v"), ".")
		minor, _, _ := strings.Cut(rest, ".")
		return fmt.Sprintf("-s -w -X %[1]s.gitVersion=%[2]s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s",
			"k8s.io/component-base/version", version, major, minor)
	}}
	helm   = &pin{"helm", "helm.sh/helm/v4", stripped}
	argoCD = &pin{"argocd", "github.com/argoproj/argo-cd/v2", stripped}
)

func stripped(string) string { return "-s -w" }

// Name returns the name of the program's file.
func (p Program) Name() string { return p.name }

// Path returns where the program is, and builds it if need be, with progress on
// standard error. A program of the same name in $KUBEBUILDER_ASSETS is used instead.
func (p Program) Path(ctx context.Context) (string, error) {
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		if _, err := os.Stat(assets); err != nil {
			return "", fmt.Errorf("KUBEBUILDER_ASSETS must name a folder of programs: %w", err)
		}
		if path := filepath.Join(assets, p.name); exists(path) {
			return filepath.Abs(path)
		}
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "test", p.pin.folder)
	version, err := requiredVersion(ctx, dir, p.pin.module)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	b := build{
		dir:     dir,
		pkg:     p.pkg,
		ldflags: p.pin.ldflags(version),
		output:  filepath.Join(cache, "kubeferry", p.pin.folder+"-"+version, p.name),
	}
	return b.output, b.ifMissing(ctx)
}

// kubeferry caches the path of the binary that this process has built.
var kubeferry struct {
	sync.Mutex
	path string
}

// Kubeferry returns the path in $KUBEFERRY_BINARY, or else builds bin/kubeferry
// from the checkout, once in each process.
func Kubeferry(ctx context.Context) (string, error) {
	if path := os.Getenv("KUBEFERRY_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	kubeferry.Lock()
	defer kubeferry.Unlock()
	if kubeferry.path == "" {
		root, err := Root()
		if err != nil {
			return "", err
		}
		b := build{dir: root, pkg: "./cmd/kubeferry", output: filepath.Join(root, "bin", "kubeferry")}
		if err := b.locked(ctx, b.run); err != nil {
			return "", err
		}
		kubeferry.path = b.output
	}
	return kubeferry.path, nil
}

// Root returns the top folder of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for !exists(filepath.Join(dir, "test", kubernetes.folder, "go.mod")) {
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("the working directory is not in a kubeferry checkout")
		}
		dir = parent
	}
	return dir, nil
}

// requiredVersion reads a module's version from the go.mod in dir, without the network.
func requiredVersion(ctx context.Context, dir, module string) (string, error) {
	path := filepath.Join(dir, "go.mod")
	out, err := exec.CommandContext(ctx, "go", "mod", "edit", "-json", path).Output()
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", path, err)
	}
	var file struct {
		Require []struct{ Path, Version string }
	}
	if err := json.Unmarshal(out, &file); err != nil {
		return "", fmt.Errorf("reading %s: %w", path, err)
	}
	for _, required := range file.Require {
		if required.Path == module {
			return required.Version, nil
		}
	}
	return "", fmt.Errorf("%s does not require %s", path, module)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
