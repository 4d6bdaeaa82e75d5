package cli_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"kubeferry.dev/kubeferry/internal/cli"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/test/pki"
)

var convertCA = pki.NewCA("demo")

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func kubeconfigFor(name string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: admin@%[1]s
clusters:
- name: c
  cluster:
    server: https://%[1]s.example
    certificate-authority-data: %[2]s
contexts:
- name: admin@%[1]s
  context: {cluster: c, user: u}
users:
- name: u
  user:
    token: s3cret
`, name, b64(string(convertCA.Cert)))
}

func secretManifest(name, body string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata:\n  name: " + name + "\n  namespace: infra\n" + body + "\n"
}

func secretWith(name, kubeconfig string) string {
	return secretManifest(name, "data:\n  kubeconfig: "+b64(kubeconfig))
}

func indented(text string) string { return "    " + strings.ReplaceAll(text, "\n", "\n    ") }

func execute(t *testing.T, stdin string, args ...string) (stdout, stderr string, err error) {
	var out, notes bytes.Buffer
	cmd := cli.New()
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(&notes)
	cmd.SetArgs(args)
	err = cmd.ExecuteContext(t.Context())
	return out.String(), notes.String(), err
}

func convert(t *testing.T, stdin string, args ...string) (stdout, stderr string, err error) {
	return execute(t, stdin, append([]string{"convert", "-f", "-"}, args...)...)
}

func decodeOne(t *testing.T, output string) (corev1.Secret, cluster.Cluster) {
	var secret corev1.Secret
	require.NotContains(t, output, "---")
	require.NoError(t, yaml.UnmarshalStrict([]byte(output), &secret))
	cluster, err := argocd.Decode(&secret)
	require.NoError(t, err)
	return secret, cluster
}

func TestConvertOutput(t *testing.T) {
	t.Run("a Secret gives a cluster that names its source", func(t *testing.T) {
		out, notes, err := convert(t, secretWith("kubeconfig-demo", kubeconfigFor("a")))
		require.NoError(t, err)
		assert.Empty(t, notes)
		secret, got := decodeOne(t, out)
		assert.Equal(t, "argocd/cluster-demo", secret.Namespace+"/"+secret.Name)
		assert.Equal(t, map[string]string{"argocd.argoproj.io/secret-type": "cluster"}, secret.Labels)
		assert.Equal(t, map[string]string{"kubeferry.dev/source": "infra/kubeconfig-demo"}, secret.Annotations)
		assert.Equal(t, cluster.Cluster{
			Name: "demo", Labels: secret.Labels, Annotations: secret.Annotations,
			Endpoint: cluster.Endpoint{Server: "https://a.example", CA: convertCA.Cert}, Credential: cluster.Credential{Token: "s3cret"},
		}, got)
	})
	t.Run("a kubeconfig is named after its context", func(t *testing.T) {
		out, _, err := convert(t, kubeconfigFor("a"), "-o", "json")
		require.NoError(t, err)
		secret, _ := decodeOne(t, out)
		assert.Equal(t, "cluster-admin-a", secret.Name)
		assert.Empty(t, secret.Annotations)
	})
	t.Run("flags choose and override", func(t *testing.T) {
		input := secretWith("demo", kubeconfigFor("a")) + "  other: " + b64(kubeconfigFor("b")) + "\n"
		out, _, err := convert(t, input, "--key=other", "--context=admin@b", "--name=My Prod", "--server=http://c.example/", "--allow=plainhttp", "-n=gitops")
		require.NoError(t, err)
		secret, cluster := decodeOne(t, out)
		assert.Equal(t, []string{"gitops", "my-prod", "http://c.example"}, []string{secret.Namespace, cluster.Name, cluster.Server})
	})
	t.Run("several results make documents, or a List", func(t *testing.T) {
		input := kubeconfigFor("a") + "---\n" + secretWith("demo", kubeconfigFor("b"))
		out, _, err := convert(t, input, "--context=*")
		require.NoError(t, err)
		assert.Len(t, strings.Split(out, "\n---\n"), 2)

		out, _, err = convert(t, input, "--context=admin@.*", "-o=json")
		require.NoError(t, err)
		var list corev1.SecretList
		require.NoError(t, json.Unmarshal([]byte(out), &list))
		require.Len(t, list.Items, 2)
		assert.Equal(t, []string{"List", "cluster-admin-a", "cluster-admin-b"}, []string{list.Kind, list.Items[0].Name, list.Items[1].Name})
	})
	t.Run("the first usable source keeps a server", func(t *testing.T) {
		plugin := strings.Replace(kubeconfigFor("a"), "token: s3cret", "exec: {command: aws}", 1)
		sameServer := strings.Replace(kubeconfigFor("a"), "a.example", "A.example:443/", 1)
		out, notes, err := convert(t, secretWith("user", plugin)+"---\n"+secretWith("first", kubeconfigFor("a"))+"---\n"+secretWith("second", sameServer))
		require.NoError(t, err)
		_, cluster := decodeOne(t, out)
		assert.Equal(t, "first", cluster.Name)
		assert.Contains(t, notes, "DuplicateServer: Secret infra/user")
		assert.Contains(t, notes, "DuplicateServer: Secret infra/second")
	})
}

func TestConvertGivesOneResultHoweverTheInputIsSaved(t *testing.T) {
	asJSON := func(text string) string {
		compact, err := yaml.YAMLToJSON([]byte(text))
		require.NoError(t, err)
		var pretty bytes.Buffer
		require.NoError(t, json.Indent(&pretty, compact, "", "\t"))
		return pretty.String()
	}
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	wrap := func(text string) string { return regexp.MustCompile(".{1,76}").ReplaceAllString(text, "$0\n") }
	forms := map[string]func(string) string{
		"as it is":          func(text string) string { return text },
		"JSON":              asJSON,
		"CRLF":              crlf,
		"a byte-order mark": func(text string) string { return "\ufeff" + asJSON(text) },
		"UTF-16": func(text string) string {
			var out []byte
			for _, unit := range utf16.Encode([]rune("\ufeff" + crlf(text))) {
				out = append(out, byte(unit), byte(unit>>8))
			}
			return string(out)
		},
		"comments": func(text string) string {
			return "# saved\n---\n" + strings.ReplaceAll(text, "\n", " # note\n") + "---\n"
		},
		"stray spaces": func(text string) string {
			return regexp.MustCompile(`(?m): ([^{}\n]+)$`).ReplaceAllString(text, `:  " $1 "  `)
		},
		"wrapped base64": func(text string) string { return wrap(b64(text)) },
		"doubled base64": func(text string) string { return b64(wrap(b64(text))) },
	}
	config := kubeconfigFor("a")
	secret := secretWith("demo", config)
	assertSameOutput := func(name, reference, input string) {
		t.Run(name, func(t *testing.T) {
			want, _, err := convert(t, reference)
			require.NoError(t, err)
			got, _, err := convert(t, input)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		})
	}
	for name, form := range forms {
		assertSameOutput("a kubeconfig in "+name, config, form(config))
		assertSameOutput("a manifest in "+name, secret, form(secret))
		assertSameOutput("a Secret's value in "+name, secret, secretWith("demo", form(config)))
	}
	for name, input := range map[string]string{
		"stringData over data": secretWith("demo", kubeconfigFor("old")) + "stringData:\n  kubeconfig: |-\n" + indented(config),
		"folded base64":        secretManifest("demo", "data:\n  kubeconfig: >\n"+indented(wrap(b64(config)))),
		"a List":               "kind: List\nitems:\n  -\n" + indented(secret),
		"the server's list":    "kind: SecretList\nitems:\n  -\n" + indented(strings.Replace(secret, "kind: Secret\n", "", 1)),
		"a JSON array":         "[" + asJSON(secret) + "]",
		"other documents":      "kind: Namespace\n---\n" + secretManifest("db", "stringData: {password: x}") + "---\n" + secret,
	} {
		assertSameOutput(name, secret, input)
	}
}

func TestConvertRefusals(t *testing.T) {
	a, b := kubeconfigFor("a"), kubeconfigFor("b")
	for name, tc := range map[string]struct {
		input, says string
		args        []string
	}{
		"empty input":          {input: "\n", says: "standard input holds no kubeconfig"},
		"broken YAML":          {input: a + "x: [s3cret", says: "near line"},
		"too much input":       {input: strings.Repeat(" ", 32<<20+1), says: "limit of 32 MiB"},
		"too large a config":   {input: a + "x: " + strings.Repeat("x", 1<<20), says: "limit of 1 MiB"},
		"only a database":      {input: secretManifest("db", "stringData: {password: s3cret}"), says: "found no cluster"},
		"an unfilled Secret":   {input: secretWith("demo", ""), says: "Pending: Secret infra/demo"},
		"data that is plain":   {input: secretManifest("demo", "data:\n  kubeconfig: |\n"+indented(a)), says: "put plain text in stringData"},
		"a nested kubeconfig":  {input: secretManifest("demo", "stringData:\n  kubeconfig:\n"+indented(a)), says: "start its value with |"},
		"one bad among good":   {input: a + "---\n" + strings.Replace(b, "https:", "http:", 1), says: "add PlainHTTP to --allow"},
		"one name twice":       {input: secretWith("demo", a) + "---\n" + secretWith("demo-kubeconfig", b), says: "NameConflict"},
		"the reserved name":    {input: a, args: []string{"--name=in-cluster"}, says: "NameConflict"},
		"one server for two":   {input: a + "---\n" + b, args: []string{"--server=c.example"}, says: "one at a time"},
		"an unsafe override":   {input: a, args: []string{"--server=kubernetes.default.svc"}, says: "UnsafeKubeconfig"},
		"a mistyped context":   {input: a, args: []string{"--context=admin@a", "--context=prod-*"}, says: `--context "prod-*" matches no context`},
		"an unknown allowance": {input: a, args: []string{"--allow=exec"}, says: "InsecureTLS, PlainHTTP, Proxy"},
		"an unknown format":    {input: a, args: []string{"-o=toml"}, says: "yaml or json"},
		"a missing file":       {input: a, args: []string{"-f", filepath.Join(t.TempDir(), "gone")}, says: "gone: no such file"},
	} {
		t.Run(name, func(t *testing.T) {
			out, notes, err := convert(t, tc.input, tc.args...)
			require.ErrorContains(t, err, tc.says)
			assert.Empty(t, out)
			assert.NotContains(t, err.Error()+notes, "s3cret")
		})
	}
}

func TestConvertInlinesFilesOnlyForTheUsersOwnKubeconfig(t *testing.T) {
	dir, pair := t.TempDir(), convertCA.Client("admin")
	write := func(name, content string) string {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	write("ca.crt", string(convertCA.Cert))
	write("tls.crt", string(pair.Cert))
	write("token", "s3cret\n")
	config := strings.NewReplacer(
		"certificate-authority-data: "+b64(string(convertCA.Cert)), "certificate-authority: ca.crt",
		"token: s3cret", "{tokenFile: token, client-certificate: ./tls.crt, client-key: "+write("tls.key", string(pair.Key))+"}",
	).Replace(kubeconfigFor("a"))

	t.Run("paths are relative to the kubeconfig", func(t *testing.T) {
		out, _, err := execute(t, "", "convert", "-f", write("config", config))
		require.NoError(t, err)
		_, got := decodeOne(t, out)
		assert.Equal(t, cluster.Endpoint{Server: "https://a.example", CA: convertCA.Cert}, got.Endpoint)
		assert.Equal(t, cluster.Credential{Token: "s3cret", Cert: pair.Cert, Key: pair.Key}, got.Credential)
	})
	t.Run("a path that fails is not quoted", func(t *testing.T) {
		_, _, err := execute(t, "", "convert", "-f", write("wrong", strings.Replace(config, "tokenFile: token", "tokenFile: s3cret", 1)))
		require.ErrorContains(t, err, "tokenFile names cannot be read: no such file")
		assert.NotContains(t, err.Error(), "s3cret")
	})
	for name, path := range map[string]string{"a Secret": write("secret", secretWith("demo", config)), "base64": write("encoded", b64(config)), "a pipe": "-"} {
		t.Run(name+" opens nothing", func(t *testing.T) {
			t.Chdir(dir)
			_, _, err := execute(t, config, "convert", "-f", path)
			assert.ErrorContains(t, err, "names a file, which is never opened")
		})
	}
}
