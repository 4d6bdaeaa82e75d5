package kubeconfig_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
)

const multiContextConfig = `kind: Config
clusters:
- {name: broken, cluster: {server: "https://broken.example", certificate-authority-data: "not base64!"}}
- {name: 1.10, cluster: {server: "https://prod.example"}}
users:
- {name: plugin, user: {exec: {command: sh}}}
- {name: no, user: {token: 0123}}
contexts:
- {name: unsafe, context: {cluster: 1.10, user: plugin}}
- {name: prod, context: {cluster: 1.10, user: no, namespace: apps}}
- {name: broken, context: {cluster: broken, user: no}}
- {name: dangling, context: {cluster: gone, user: no}}
current-context: prod
`

func everyContext(string) bool { return true }

func TestContexts(t *testing.T) {
	t.Run("the current context is taken, whatever the others hold", func(t *testing.T) {
		e := findOne(t, secretWithKubeconfig(multiContextConfig))
		require.NoError(t, e.Validate(nil))
		assert.Equal(t, []string{"prod", "apps", "https://prod.example", "0123"}, []string{e.Context, e.Namespace, e.Server, e.Credential.Token})
	})
	t.Run("entries are sorted and each has its own error", func(t *testing.T) {
		entries, err := kubeconfig.Find(secretWithKubeconfig(multiContextConfig), kubeconfig.Query{Contexts: everyContext})
		require.NoError(t, err)
		require.Len(t, entries, 4)
		assertRefused(t, entries[0].Validate(nil), v1alpha1.ReasonInvalidKubeconfig, `certificate authority of context "broken"`)
		assertRefused(t, entries[1].Validate(nil), v1alpha1.ReasonInvalidKubeconfig, `cluster "gone"`)
		require.NoError(t, entries[2].Validate(nil))
		assertRefused(t, entries[3].Validate(nil), v1alpha1.ReasonUnsafeKubeconfig, "exec")
	})
	t.Run("selecting no context gives ErrNotKubeconfig", func(t *testing.T) {
		_, err := kubeconfig.Find(secretWithKubeconfig(multiContextConfig), kubeconfig.Query{Contexts: func(string) bool { return false }})
		require.ErrorIs(t, err, kubeconfig.ErrNotKubeconfig)
		assert.ErrorContains(t, err, `"broken", "dangling", "prod", "unsafe"`)
	})
	t.Run("the only context is used if current-context is empty", func(t *testing.T) {
		assert.Equal(t, "demo", findOne(t, secretWithKubeconfig(strings.Replace(tokenConfig, "current-context: demo", `current-context: ""`, 1))).Context)
	})
}

func TestKey(t *testing.T) {
	s := secret("demo", "Opaque", data{"kubeconfig": tokenConfig, "other": multiContextConfig})
	t.Run("an explicit key overrides the priority of keys", func(t *testing.T) {
		entries, err := kubeconfig.Find(s, kubeconfig.Query{Key: "other"})
		require.NoError(t, err)
		assert.Equal(t, "prod", entries[0].Context)
	})
	t.Run("a missing key lists the others", func(t *testing.T) {
		_, err := kubeconfig.Find(s, kubeconfig.Query{Key: "value"})
		require.ErrorIs(t, err, kubeconfig.ErrNotKubeconfig)
		assert.EqualError(t, err, `Secret ns/demo: it has no key "value" (its keys are "kubeconfig", "other")`)
	})
}

func withContexts(n int) string {
	var more strings.Builder
	for i := range n - 1 {
		fmt.Fprintf(&more, "- {name: c%d, context: {cluster: demo, user: admin}}\n", i)
	}
	return strings.Replace(tokenConfig, "contexts:\n", "contexts:\n"+more.String(), 1)
}

func TestInvalidKubeconfigs(t *testing.T) {
	aliasBomb := "a0: &a0 [" + canary + "]\n"
	for i := 1; i < 12; i++ {
		aliasBomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for name, tc := range map[string]struct{ text, says string }{
		"other text":                 {canary, "not a kubeconfig"},
		"broken YAML":                {tokenConfig + "x: [" + canary, "near line"},
		"an unknown alias":           {tokenConfig + "x: *" + canary, "not valid YAML"},
		"a field of the wrong form":  {strings.Replace(tokenConfig, "token: "+canary, "token: ["+canary+"]", 1), "wrong form"},
		"a repeated user":            {tokenConfig + "- name: admin\n  user: {token: " + canary + "}\n", `two users are named "admin"`},
		"two with no separator":      {tokenConfig + tokenConfig, "no --- between"},
		"two documents":              {tokenConfig + "---\n" + tokenConfig, "2 kubeconfigs"},
		"no current-context":         {strings.Replace(tokenConfig, "current-context: demo\n", "", 1), "spec.source.contexts"},
		"an unknown current-context": {strings.Replace(tokenConfig, "current-context: demo", "current-context: gone", 1), `"gone" does not exist`},
		"too many bytes":             {tokenConfig + "#" + strings.Repeat("x", kubeconfig.MaxSize), "limit of 1 MiB"},
		"too many contexts":          {withContexts(kubeconfig.MaxContexts + 1), "limit of 1000"},
		"too many values":            {tokenConfig + "x: [" + strings.Repeat("a,", 300_000) + "]", "limit of 200000"},
		"an alias bomb":              {tokenConfig + aliasBomb, "aliases expand"},
		"a long string aliased":      {tokenConfig + "a: &a " + strings.Repeat("x", 500_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]", "aliases expand"},
		"an alias of itself":         {tokenConfig + "a: &a [*a]", "nests deeper"},
		"deep nesting":               {tokenConfig + "x: " + strings.Repeat("[", 50_000), "nests deeper"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := kubeconfig.Find(secretWithKubeconfig(tc.text), kubeconfig.Query{})
			assertRefused(t, err, v1alpha1.ReasonInvalidKubeconfig, tc.says)
			assert.ErrorContains(t, err, `Secret ns/demo, key "kubeconfig": `)
		})
	}
	t.Run("the limit itself is allowed", func(t *testing.T) {
		entries, err := kubeconfig.Find(secretWithKubeconfig(withContexts(kubeconfig.MaxContexts)), kubeconfig.Query{Contexts: everyContext})
		require.NoError(t, err)
		assert.Len(t, entries, kubeconfig.MaxContexts)
	})
}
