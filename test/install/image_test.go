package install

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The tests cannot build the image, because they have no container engine. This checks the mistake that a code change is
// most likely to make: a package that .dockerignore leaves out.
func TestTheImagesBuildContextHasEveryPackage(t *testing.T) {
	t.Parallel()
	dockerignore := strings.Fields(read(t, filepath.Join(root, ".dockerignore")))
	packages := strings.Fields(mustRun(t, commandIn(t, root, "go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.ImportPath}}{{end}}", "./cmd/kubeferry")))
	require.NotEmpty(t, packages)
	for _, name := range packages {
		folder, _, _ := strings.Cut(strings.TrimPrefix(name, "kubeferry.dev/kubeferry/"), "/")
		assert.Contains(t, dockerignore, "!"+folder, ".dockerignore leaves out %s", name)
	}
}
