package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/test/testbed"
)

var namespaceField = regexp.MustCompile(`\bnamespace: ([a-z][-a-z0-9]*)`)

// No operator runs here, so nothing dials an address that a manifest names.
func TestEveryManifestApplies(t *testing.T) {
	hub := testbed.NewHub(t, testbed.Options{})
	var applied int
	for name, p := range pages(t) {
		for _, block := range p.blocks("yaml") {
			applied++
			if strings.HasPrefix(block, "# kustomization.yaml") {
				_, err := hub.Kubectl(t.Context(), "apply", "--dry-run=server", "-k", kustomization(t, block))
				assert.NoError(t, err, name)
				continue
			}
			for _, match := range namespaceField.FindAllStringSubmatch(block, -1) {
				require.NoError(t, client.IgnoreAlreadyExists(hub.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: match[1]}})))
			}
			require.NoError(t, hub.Apply(t.Context(), block), "%s:\n%s", name, block)
		}
	}
	assert.NotZero(t, applied)
}

// kustomization returns a folder that stands for the top of a checkout, with this kustomization in it.
func kustomization(t *testing.T, text string) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "config"), os.DirFS(fromRoot(t, "config"))))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(text), 0o600))
	return dir
}
