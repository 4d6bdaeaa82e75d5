package cli

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGoMemoryLimit(t *testing.T) {
	for name, c := range map[string]struct {
		container, own string
		want           int64
	}{
		"it leaves room below the container's": {container: "500000000", want: 400_000_000},
		"the user's GOMEMLIMIT wins":           {container: "500000000", own: "off"},
		"there is none outside a container":    {},
		"zero is no limit":                     {container: "0"},
		"a malformed value is no limit":        {container: "much"},
	} {
		t.Run(name, func(t *testing.T) {
			env := map[string]string{containerMemoryLimitVariable: c.container, "GOMEMLIMIT": c.own}
			limit, ok := goMemoryLimit(func(variable string) string { return env[variable] })
			assert.Equal(t, c.want, limit)
			assert.Equal(t, c.want > 0, ok)
		})
	}
}

// A test in test/install compares the chart with the kustomize bases.
func TestTheManifestsPassTheMemoryLimit(t *testing.T) {
	for _, path := range []string{"../../config/operator/deployment.yaml", "../../config/webhook/deployment.yaml", "../edge/enroll/manifest.yaml.tmpl"} {
		manifest, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Contains(t, string(manifest), "- name: "+containerMemoryLimitVariable+"\n", path)
		assert.NotContains(t, string(manifest), "- name: GOMEMLIMIT", path)
	}
}
