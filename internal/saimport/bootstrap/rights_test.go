package bootstrap

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRightsFor(t *testing.T) {
	for name, tc := range map[string]struct {
		allow string
		want  rights
		wider bool
	}{
		"no grant gives nothing":             {"", rights{}, false},
		"grants in one namespace are merged": {"a=x/two, b=x/one, c.*=x/one", rights{"x": {"one", "two"}}, false},
		"alternatives are listed":            {"a=(x|y)/one|two", rights{"x": {"one", "two"}, "y": {"one", "two"}}, false},
		"a dot in an account is literal":     {"a=x/one.two", rights{"x": {"one.two"}}, false},
		"an account pattern covers all":      {"a=x/one-.*", rights{"x": {anyAccount}}, true},
		"a namespace pattern covers all":     {"a=x-.*/one", rights{"": {"one"}}, true},
		"two groups are not a list of names": {"a=(x)|(y)/one", rights{"": {"one"}}, true},
	} {
		t.Run(name, func(t *testing.T) {
			grants, err := ParseGrants(tc.allow)
			require.NoError(t, err)
			got, warnings := rightsFor(grants)
			assert.Equal(t, tc.want, got)
			assert.Equal(t, tc.wider, len(warnings) > 0)
		})
	}
}
