package annotations_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

// readPattern reads a pattern of reflector's on a Secret in the namespace home, for an operator that trusts one namespace.
func readPattern(pattern, trusted string) replication.Annotations {
	set := annotations.All.WithPolicy(access.Policy{Namespace: trusted})
	return set.Read("Secret", annotated(auto(keys{reflector + "reflection-allowed-namespaces": pattern})))
}

func TestATenantMayUseLookaround(t *testing.T) {
	for pattern, want := range map[string]string{
		`^(?!kube-).*$`:                    "team-a team-ab",
		`^(?!(kube-system|default)$).+`:    "team-a team-ab",
		`^((?!kube).)*$`:                   "team-a team-ab",
		`.*(?<!-ab)`:                       "kube-system team-a",
		`(?=.*team)(?!.*b).*`:              "team-a",
		`(?!kube-).*-.*`:                   "team-a team-ab",
		`(?!kube-).*e.*-.*`:                "team-a team-ab",
		`(?!kube-)[a-z]([-a-z]*[a-z0-9])?`: "team-a team-ab",
	} {
		reading := readPattern(pattern, "other")
		assert.Empty(t, reading.Warnings, pattern)
		assert.Equal(t, want, strings.Join(reach(reading.Push), " "), pattern)
	}
}

func TestATenantsPatternThatMayBacktrackIsRefusedWithoutBeingTried(t *testing.T) {
	for _, pattern := range []string{
		`(?!x)(a|aa|a?a)+\1b`,
		`(?!x)(.*)*\1!`,
		`(?!(.|..)+!).*`,
		`(?!x).*a.*a.*a.*a.*a.*!`,
		`(?!x)((?=a)b?){9000000}`,
	} {
		reading := readPattern(pattern, "other")
		require.Len(t, reading.Warnings, 1, pattern)
		assert.Contains(t, reading.Warnings[0], "2000000 steps")
		require.Error(t, reading.Push.Incomplete(), "no copy is pruned")
		_, err := reading.Grants[0].Covers("team-a", nil)
		require.Error(t, err, "no grant is withdrawn")

		assert.Empty(t, readPattern(pattern, "home").Warnings, "a trusted namespace has no such limit")
	}
}
