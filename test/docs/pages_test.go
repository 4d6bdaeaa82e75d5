package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/testbed/programs"
)

var fenced = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

// page is the text of a Markdown file.
type page string

// pages returns every documentation page, keyed by its path from the repository root.
func pages(t *testing.T) map[string]page {
	t.Helper()
	paths, err := filepath.Glob(fromRoot(t, "docs/*.md"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	found := map[string]page{"README.md": page(read(t, "README.md")), "CONTRIBUTING.md": page(read(t, "CONTRIBUTING.md"))}
	for _, path := range paths {
		name := filepath.Join("docs", filepath.Base(path))
		found[name] = page(read(t, name))
	}
	return found
}

// blocks returns the code blocks in one language.
func (p page) blocks(language string) (found []string) {
	for _, match := range fenced.FindAllStringSubmatch(string(p), -1) {
		if match[1] == language {
			found = append(found, match[2])
		}
	}
	return found
}

func (p page) prose() string {
	return fenced.ReplaceAllString(string(p), "")
}

func fromRoot(t *testing.T, path string) string {
	t.Helper()
	root, err := programs.Root()
	require.NoError(t, err)
	return filepath.Join(root, path)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(fromRoot(t, path))
	require.NoError(t, err)
	return string(text)
}
