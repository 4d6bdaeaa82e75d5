package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/testbed/programs"
)

func TestCLIAsKubectlPlugin(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	user, r, dir := env.adminCLI(), env.register(``), t.TempDir()
	require.NoError(t, os.Symlink(user.binary(), filepath.Join(dir, "kubectl-ferry")))
	kubectl, err := programs.Kubectl.Path(t.Context())
	require.NoError(t, err)
	ferry := func(args ...string) commandResult {
		return user.execute(kubectl, []string{"PATH=" + dir}, append([]string{"ferry"}, args...)...)
	}

	assert.Contains(t, ferry("status", "-n", env.ns).stdout, keyOf(r.source))
	assert.Contains(t, ferry("explain", keyOf(r.source)).stdout, "registered as cluster demo")
	assert.Contains(t, ferry("--help").stdout, "kubectl ferry [command]")

	help := ferry("explain", "--help").stdout
	assert.Contains(t, help, "kubectl ferry explain [NAMESPACE/]NAME")
	assert.NotContains(t, help, "kubeferry explain")

	refused := ferry("status", "--colour")
	assert.Equal(t, 1, refused.code)
	assert.Contains(t, refused.stderr, "see kubectl ferry status --help")
	assert.Contains(t, user.fails("status", "--colour"), "see kubeferry status --help")
}
