package kubeconfig_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
)

const currentContextLast = `apiVersion: v1
kind: Config
clusters:
- {name: a, cluster: {server: "https://a.example"}}
- {name: b, cluster: {server: "https://b.example"}}
users:
- name: admin
  user:
    token: opaque-token
contexts:
- name: prod
  context: {cluster: a, user: admin}
- name: prod-2
  context: {cluster: b, user: admin}
current-context: prod-2
`

func TestATruncatedKubeconfigIsRefusedOrGivesTheSameEntry(t *testing.T) {
	asJSON, err := yaml.YAMLToJSON([]byte(tokenConfig))
	require.NoError(t, err)
	for name, values := range map[string]data{
		"a client certificate":                {"kubeconfig": config(tlsCluster, certUser)},
		"a quoted token":                      {"kubeconfig": config(tlsCluster, `token: "`+canary+`"`)},
		"JSON":                                {"kubeconfig": string(asJSON)},
		"base64":                              {"kubeconfig": b64(config(tlsCluster, certUser))},
		"a quoted current-context at the end": {"kubeconfig": strings.Replace(currentContextLast, "current-context: prod-2", `current-context: "prod-2"`, 1)},
	} {
		t.Run(name, func(t *testing.T) {
			s := secret("demo", "Opaque", values)
			whole, text := findOne(t, s), s.Data["kubeconfig"]
			require.NoError(t, whole.Validate(nil))
			for n := range text {
				s.Data["kubeconfig"] = text[:n]
				entries, err := kubeconfig.Find(s, kubeconfig.Query{})
				require.NotErrorIs(t, err, kubeconfig.ErrNotKubeconfig, "truncated at %d", n)
				if err == nil && entries[0].Validate(nil) == nil {
					require.Equal(t, whole, entries[0], "truncated at %d of %d", n, len(text))
				}
			}
		})
	}
}

func TestTruncatedParts(t *testing.T) {
	t.Run("truncation before an unquoted token on the last line is refused", func(t *testing.T) {
		for n := range strings.Index(tokenConfig, canary) + 1 {
			entries, err := kubeconfig.Find(secretWithKubeconfig(tokenConfig[:n]), kubeconfig.Query{})
			if err == nil {
				err = entries[0].Validate(nil)
			}
			require.Error(t, err, "truncated at %d", n)
			require.NotErrorIs(t, err, kubeconfig.ErrNotKubeconfig, "truncated at %d", n)
		}
	})
	t.Run("the last line needs no line break", func(t *testing.T) {
		for _, token := range []string{canary, jwt("RS256", "{}", 256), eksToken("20260102T030405Z")} {
			assert.NoError(t, findOne(t, secretWithKubeconfig(strings.TrimSpace(config(tlsCluster, "token: "+token)))).Validate(nil))
		}
	})
	t.Run("a token is taken as it is written, whatever its structure", func(t *testing.T) {
		token := jwt("RS256", "{}", 256)
		unsigned := token[:strings.LastIndex(token, ".")]
		e := findOne(t, secretWithKubeconfig(config(tlsCluster, "token: "+unsigned)))
		require.NoError(t, e.Validate(nil))
		assert.Equal(t, unsigned, e.Credential.Token)
	})
	t.Run("a CA bundle that ends inside its second certificate is refused", func(t *testing.T) {
		for _, n := range []int{3, 30, len(ca.Cert) - 5} {
			e := findOne(t, secretWithKubeconfig(config("server: "+server+"\ncertificate-authority-data: "+b64(string(ca.Cert)+string(ca.Cert[:n])), tokenUser)))
			assertRefused(t, e.ValidateEndpoint(nil), v1alpha1.ReasonInvalidKubeconfig, "is incomplete")
		}
	})
	t.Run("contexts lost to truncation do not count as removed", func(t *testing.T) {
		text, _, _ := strings.Cut(withContexts(3), "- {name: c1")
		_, err := kubeconfig.Find(secretWithKubeconfig(text), kubeconfig.Query{Contexts: everyContext})
		assertRefused(t, err, v1alpha1.ReasonInvalidKubeconfig, "no users")
	})
}
