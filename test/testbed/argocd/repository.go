package argocd

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// NewRepository makes a git repository whose one commit holds files, by slash-separated
// path, and returns its URL. It lasts until Close.
func (a *ArgoCD) NewRepository(ctx context.Context, files map[string]string) (string, error) {
	dir, err := os.MkdirTemp(a.dir, "repository-")
	if err != nil {
		return "", err
	}
	url := "file://" + dir
	return url, a.Commit(ctx, url, files)
}

// Commit adds a commit with files to a repository that NewRepository has made.
func (a *ArgoCD) Commit(ctx context.Context, url string, files map[string]string) error {
	dir := strings.TrimPrefix(url, "file://")
	for name, content := range files {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			return err
		}
	}
	for _, args := range [][]string{
		{"init"},
		{"add", "."},
		{"-c", "user.name=testbed", "-c", "user.email=testbed@localhost", "commit", "--message=Add the manifests"},
	} {
		git := exec.CommandContext(ctx, "git", args...)
		git.Dir, git.Env = dir, a.environment()
		if out, err := git.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", git, err, out)
		}
	}
	return nil
}
