package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVersionAndCompletion(t *testing.T) {
	for want, args := range map[string][]string{
		`^kubeferry \S+ \(go`: {"version"},
		`^kubeferry \S+ `:     {"--version"},
		`__start_kubeferry`:   {"completion", "bash"},
		`^yaml\njson\n`:       {"__complete", "convert", "-o", ""},
	} {
		out, _, err := execute(t, "", args...)
		require.NoError(t, err)
		assert.Regexp(t, want, out)
	}
}
