package annotations_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

const (
	mittwald  = v1alpha1.PrefixMittwald
	kubed     = v1alpha1.PrefixKubed
	reflector = v1alpha1.PrefixReflector
)

type keys = map[string]string

var namespaces = map[string]keys{"kube-system": nil, "team-a": {"tier": "web"}, "team-ab": nil}

func annotated(annotations keys) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "home", Name: "source", Annotations: annotations}}
}

func read(set keys) replication.Annotations {
	return annotations.All.Read("Secret", annotated(set))
}

func auto(more keys) keys {
	annotations := keys{reflector + "reflection-allowed": "True", reflector + "reflection-auto-enabled": "TRUE"}
	maps.Copy(annotations, more)
	return annotations
}

// reach returns the local namespaces that a rule copies to.
func reach(rule *replication.Rule) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(namespaces)) {
		if slices.ContainsFunc(rule.Targets, func(t replication.Target) bool {
			return t.Reaches(replication.Cluster{Name: v1alpha1.InCluster}) && t.Namespaces.Matches(name, namespaces[name])
		}) {
			names = append(names, name)
		}
	}
	return names
}

func TestPush(t *testing.T) {
	const all = "kube-system team-a team-ab"
	for name, test := range map[string]struct {
		annotations keys
		want        string
	}{
		"a name matches whole":            {keys{mittwald + "replicate-to": "team-a"}, "team-a"},
		"so does an anchored one":         {keys{mittwald + "replicate-to": "^team-a$"}, "team-a"},
		"so does each alternative":        {keys{mittwald + "replicate-to": "team-a|system"}, "team-a"},
		"space and line ends are ignored": {keys{mittwald + "replicate-to": " team-a,\n kube-.*,\n"}, "kube-system team-a"},
		"a comma in braces is no break":   {keys{mittwald + "replicate-to": "team-[a-z]{2,3}"}, "team-ab"},
		"a star is all":                   {keys{mittwald + "replicate-to": "*"}, all},
		"an empty list is none":           {keys{mittwald + "replicate-to": ""}, ""},
		"an empty selector is all":        {keys{mittwald + "replicate-to-matching": ""}, all},
		"a placeholder is pushed too":     {keys{mittwald + "replicate-from": "vault/source", mittwald + "replicate-to": "team-a"}, "team-a"},
		"kubed's true is all":             {keys{kubed + "sync": "true\n"}, all},
		"dialects add up":                 {keys{kubed + "sync": "tier=web", mittwald + "replicate-to": "team-ab"}, "team-a team-ab"},
		"reflector's default is all":      {auto(nil), all},
		"reflector takes lookahead":       {auto(keys{reflector + "reflection-auto-namespaces": "^(?!kube-).*$"}), "team-a team-ab"},
		"reflector keeps to what is allowed": {
			auto(keys{reflector + "reflection-auto-namespaces": "team-.*", reflector + "reflection-allowed-namespaces-selector": "tier"}), "team-a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			reading := read(test.annotations)
			require.NotNil(t, reading.Push)
			assert.Equal(t, test.want, strings.Join(reach(reading.Push), " "))
			assert.Empty(t, reading.Warnings)
			assert.NoError(t, reading.Push.Incomplete())
		})
	}
}

func TestAnInvalidValueIsWarnedOfAndStopsPruning(t *testing.T) {
	for name, annotations := range map[string]keys{
		"a broken pattern":          {mittwald + "replicate-to": "team-("},
		"a glob":                    {mittwald + "replicate-to": "team-*"},
		"a missing comma":           {mittwald + "replicate-to": "team-a\nteam-b"},
		"a missing comma after .*":  {mittwald + "replicate-to": "team-.* kube-.*"},
		"a semicolon after .*":      {mittwald + "replicate-to": "team-.*;kube-.*"},
		"quotes":                    {mittwald + "replicate-to": `"team-.*"`},
		"upper case":                {mittwald + "replicate-to": "Team-.*"},
		"lookahead outside .NET":    {mittwald + "replicate-to": "(?!kube-).*"},
		"a pattern over the limit":  {mittwald + "replicate-to": strings.Repeat("a", 1001)},
		"a broken selector":         {kubed + "sync": "a in ("},
		"a word for auto-enabled":   auto(keys{reflector + "reflection-auto-enabled": "yes"}),
		"a word for allowed":        auto(keys{reflector + "reflection-allowed": "1"}),
		"a broken list of allowed":  auto(keys{reflector + "reflection-allowed-namespaces": "(?!"}),
		"a broken selector of auto": auto(keys{reflector + "reflection-auto-namespaces-selector": "=="}),
	} {
		t.Run(name, func(t *testing.T) {
			reading := read(annotations)
			assert.Len(t, reading.Warnings, 1)
			require.NotNil(t, reading.Push)
			assert.Error(t, reading.Push.Incomplete())
		})
	}
}

func TestAPatternThatBacktracksWithoutEndStopsPruning(t *testing.T) {
	rule := read(auto(keys{reflector + "reflection-auto-namespaces": `(?!x)(a|aa|a?a)+\1b`})).Push
	assert.False(t, rule.Targets[0].Namespaces.Matches(strings.Repeat("a", 60)+"-b", nil))
	assert.ErrorContains(t, rule.Incomplete(), "takes too long")
}

func TestGrants(t *testing.T) {
	const allowed, list = mittwald + "replication-allowed", mittwald + "replication-allowed-namespaces"
	for name, test := range map[string]struct {
		annotations      keys
		covers, doubtful bool
	}{
		"mittwald allows what it lists":  {keys{allowed: "1", list: "team-.*"}, true, false},
		"mittwald denies without a list": {keys{allowed: "true"}, false, false},
		"a list alone allows nothing":    {keys{list: "*"}, false, false},
		"false allows nothing":           {keys{allowed: "false", list: "*"}, false, false},
		"a word cannot tell":             {keys{allowed: "yes", list: "*"}, false, true},
		"reflector allows all":           {keys{reflector + "reflection-allowed": "true"}, true, false},
		"unknown labels cannot tell":     {auto(keys{reflector + "reflection-allowed-namespaces-selector": "tier"}), false, true},
	} {
		t.Run(name, func(t *testing.T) {
			var covers, doubtful bool
			for _, grant := range read(test.annotations).Grants {
				covered, err := grant.Covers("team-a", nil)
				covers, doubtful = covers || covered, doubtful || err != nil
			}
			assert.Equal(t, test.covers, covers, "covers")
			assert.Equal(t, test.doubtful, doubtful, "doubtful")
		})
	}
}

func TestPull(t *testing.T) {
	rule := read(keys{mittwald + "replicate-from": " certs/tls\n", reflector + "reflects": "certs/tls"}).Pull
	require.NoError(t, rule.Fault)
	assert.Equal(t, "Secret certs/tls", rule.Source.String())
	assert.True(t, rule.Placeholder)

	for _, value := range []string{"", "tls", "/tls", "certs/", "a/b/c", "home/source", "certs/other"} {
		reading := read(keys{mittwald + "replicate-from": "certs/tls", reflector + "reflects": value})
		require.Error(t, reading.Pull.Fault, "%q", value)
		assert.Len(t, reading.Warnings, 1, "%q", value)
	}
	assert.Nil(t, read(keys{reflector + "reflects": "certs/tls", reflector + "auto-reflects": "True"}).Pull)
}

func TestWhatIsNotRead(t *testing.T) {
	obj := annotated(keys{kubed + "sync": ""})
	assert.Zero(t, annotations.All.Read("Role", obj), "a kind that the tool does not handle")
	assert.Zero(t, annotations.Set{}.Read("Secret", obj), "a dialect that is off")
	obj.Labels = keys{v1alpha1.LabelOutput: v1alpha1.OutputCopy}
	assert.Zero(t, annotations.All.Read("Secret", obj), "a copy")
}

func TestADialectThatIsOffStopsPruning(t *testing.T) {
	set, err := annotations.Parse([]string{"mittwald"})
	require.NoError(t, err)
	mixed := annotated(keys{mittwald + "replicate-to": "team-a", kubed + "sync": ""})
	reading := set.Read("Secret", mixed)
	assert.Equal(t, []string{"team-a"}, reach(reading.Push))
	require.ErrorContains(t, reading.Push.Incomplete(), "kubed")
	assert.Len(t, reading.Warnings, 1)
	assert.False(t, annotations.Same(mixed, annotated(keys{mittwald + "replicate-to": "team-a"})))
}

func TestParseNamesTheChoices(t *testing.T) {
	_, err := annotations.Parse([]string{"kubed", "replicator"})
	assert.ErrorContains(t, err, "mittwald, kubed, reflector")
}
