package install

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// No test has a container engine, and this is the fault that a change of the code is likeliest to bring.
func TestTheImagesBuildContextHasEveryPackage(t *testing.T) {
	t.Parallel()
	admitted := strings.Fields(read(t, filepath.Join(root, ".dockerignore")))
	packages := strings.Fields(must(t, in(t, root, "go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.ImportPath}}{{end}}", "./cmd/kubeferry")))
	require.NotEmpty(t, packages)
	for _, name := range packages {
		folder, _, _ := strings.Cut(strings.TrimPrefix(name, "kubeferry.dev/kubeferry/"), "/")
		assert.Contains(t, admitted, "!"+folder, ".dockerignore leaves out %s", name)
	}
}
