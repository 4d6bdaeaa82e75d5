package kubeconfig_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// reencode returns text in a random one of the encodings and layouts that people and tools save it in.
func reencode(t *rapid.T, text string) string {
	maybe := func(what string) bool { return rapid.Bool().Draw(t, what) }
	switch {
	case maybe("JSON"):
		asJSON, err := yaml.YAMLToJSON([]byte(text))
		require.NoError(t, err)
		text = string(asJSON)
	case maybe("indented"):
		text = indent(text, "  ")
	case maybe("comments"):
		text = "# made by hand\n---\n" + text + "---\n# nothing more\n"
	}
	if maybe("CRLF") {
		text = strings.ReplaceAll(text, "\n", " \r\n")
	}
	if maybe("UTF-16") {
		text = utf16LE(text)
	} else if maybe("BOM") {
		text = "\ufeff" + text
	}
	for range rapid.IntRange(0, 2).Draw(t, "layers of base64") {
		text = b64(text)
		if maybe("wrapped") {
			text = regexp.MustCompile(".{1,64}").ReplaceAllString(text, "$0\r\n")
		}
	}
	return text
}

func TestWhatClientGoWritesIsFoundHoweverItIsSaved(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`[-a-z0-9@:/.]{1,12}|null|true|1\.10`), 1, 4, rapid.ID).Draw(t, "contexts")
		written := clientcmdapi.NewConfig()
		for _, name := range names {
			written.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
			written.Clusters[name] = &clientcmdapi.Cluster{Server: rapid.StringMatching(`https://[a-z]{1,8}\.example(:6443)?(/k8s/[a-z]{3})?`).Draw(t, "server"), CertificateAuthorityData: ca.Cert}
			written.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: rapid.StringMatching(`[!-~]{1,40}`).Draw(t, "token")}
		}
		current := rapid.SampledFrom(names).Draw(t, "current")
		written.CurrentContext = current
		text, err := clientcmd.Write(*written)
		require.NoError(t, err)

		e := findOne(t, secret("any", "", data{"any": reencode(t, string(text))}))
		require.NoError(t, e.Validate(nil))
		require.Equal(t, current, e.Context)
		require.Equal(t, written.Clusters[current].Server, e.Server)
		require.Equal(t, written.AuthInfos[current].Token, e.Credential.Token)
		require.Equal(t, ca.Cert, e.CA)
	})
}

// checkFind asserts the properties that Find has for any value, and returns all the error messages.
func checkFind(t require.TestingT, key, value string) (messages string) {
	s := secret("demo", "Opaque", data{key: value})
	for _, q := range []kubeconfig.Query{{}, {Contexts: everyContext}} {
		entries, err := kubeconfig.Find(s, q)
		require.Equal(t, err != nil, len(entries) == 0)
		if errors.Is(err, kubeconfig.ErrNotKubeconfig) {
			continue
		}
		require.True(t, kubeconfig.Detect(s))
		errs := []error{err}
		for _, e := range entries {
			require.NotRegexp(t, `[@?#\s]`, e.Server)
			e.Credential.Expiry()
			entryErr := e.Validate(nil)
			if entryErr == nil {
				require.Regexp(t, `^https://[^/]`, e.Server)
			}
			errs = append(errs, entryErr)
		}
		for _, entryErr := range errs {
			if entryErr != nil {
				require.NotEqual(t, v1alpha1.ReasonFailed, refusal.ReasonOf(entryErr))
				require.Regexp(t, `^Secret ns/demo, key .*$`, entryErr.Error())
				messages += entryErr.Error()
			}
		}
	}
	return messages
}

func TestErrorsAboutACorruptKubeconfigNeverContainTheToken(t *testing.T) {
	text := config("server: "+server, tokenUser)
	rapid.Check(t, func(t *rapid.T) {
		at := rapid.IntRange(0, len(text)).Draw(t, "at")
		lost := rapid.IntRange(0, min(8, len(text)-at)).Draw(t, "lost")
		noise := rapid.StringMatching(`[-\[\]{}:,*&!|>"'#%\t\n ]{0,3}`).Draw(t, "noise")
		require.NotContains(t, checkFind(t, "kubeconfig", text[:at]+noise+text[at+lost:]), canary)
	})
}

func FuzzFind(f *testing.F) {
	short := config("server: "+server, "token: "+jwt("HS256", `{"exp":1}`, 32))
	for _, seed := range []string{
		"", short, b64(short), utf16LE(short), multiContextConfig, currentContextLast, config(tlsCluster, certUser),
		`{"kind": "Config", "clusters": [null], "contexts": [{}]}`, "kind: Config\nusers: &a [{<<: {name: a}}]\nclusters: *a\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		checkFind(t, "kubeconfig", value)
		checkFind(t, "other", value)
	})
}
