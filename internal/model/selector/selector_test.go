package selector_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/selector"
)

func TestPatternsMatchWholeNames(t *testing.T) {
	for list, names := range map[string]map[string]bool{
		"team":            {"team": true, "team-a": false, "my-team": false},
		"*":               {"anything": true},
		"a|b":             {"a": true, "b": true, "ab": false, "xb": false},
		"a ,\n kube-.* ,": {"a": true, "kube-system": true, "kube": false},
		"x{1,2},y":        {"xx": true, "y": true, "xxx": false},
		"":                {"": false, "a": false},
	} {
		patterns, err := selector.CompileList(list)
		require.NoError(t, err, list)
		for name, want := range names {
			assert.Equal(t, want, patterns.Matches(name), "%q on %q", list, name)
		}
	}
}

func TestBadPatternsAreRefusedWithTheRemedy(t *testing.T) {
	for pattern, hint := range map[string]string{
		"kube-*":                  `"kube-.*"`,
		"*-system":                `".*-system"`,
		"example.com/*":           `"example.com/.*"`,
		"a)|(b":                   "RE2",
		"(?!kube).*":              "RE2",
		strings.Repeat("a", 1001): "1000",
	} {
		_, err := selector.Compile(pattern)
		assert.ErrorContains(t, err, hint)
	}
}

func TestAllPartsOfASelectorMustHold(t *testing.T) {
	s, err := selector.New(&v1alpha1.Selector{
		Names: []v1alpha1.Pattern{"team-.*", "ops"}, Exclude: []v1alpha1.Pattern{"team-x"}, MatchLabels: map[string]string{"env": "prod"},
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "frozen", Operator: metav1.LabelSelectorOpDoesNotExist}},
	})
	require.NoError(t, err)
	prod := map[string]string{"env": "prod"}
	assert.True(t, s.Matches("team-a", prod))
	assert.False(t, s.Matches("team-x", prod))
	assert.False(t, s.Matches("other", prod))
	assert.False(t, s.Matches("team-a", nil))
	assert.False(t, s.Matches("team-a", map[string]string{"env": "prod", "frozen": ""}))

	names, complete := s.Names()
	assert.Equal(t, []string{"ops"}, names)
	assert.False(t, complete)

	_, err = selector.New(&v1alpha1.Selector{})
	assert.ErrorContains(t, err, "empty")
}

func TestAnExactSelectorTakesADotForADot(t *testing.T) {
	s, err := selector.NewExact(&v1alpha1.Selector{Names: []v1alpha1.Pattern{"prod.eu"}})
	require.NoError(t, err)
	assert.True(t, s.Matches("prod.eu", nil))
	assert.False(t, s.Matches("prod-eu", nil))

	for _, loose := range []v1alpha1.Selector{{Names: []v1alpha1.Pattern{"prod-.*"}}, {MatchLabels: map[string]string{"a": "b"}}} {
		_, err := selector.NewExact(&loose)
		assert.ErrorContains(t, err, "exact")
	}
}
