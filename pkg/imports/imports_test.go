package imports_test

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/pkg/imports"
)

func write(t *testing.T, dir imports.Dir, name, file, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Join(string(dir), name), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(string(dir), name, file), []byte(content), 0o600))
}

func mount(t *testing.T, dir imports.Dir, name string, cluster *clientcmdapi.Cluster) {
	t.Helper()
	config, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: "inline", TokenFile: filepath.Join(v1alpha1.ImportMountRoot, name, "token")}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: "remote"}},
		CurrentContext: name,
	})
	require.NoError(t, err)
	write(t, dir, name, v1alpha1.ImportKeyConfig, string(config))
	write(t, dir, name, v1alpha1.ImportKeyToken, "first\n")
}

var nowhere = &clientcmdapi.Cluster{Server: "https://127.0.0.1:1"}

func TestLoad(t *testing.T) {
	t.Run("the default root is the webhook's", func(t *testing.T) {
		assert.Equal(t, v1alpha1.ImportMountRoot, imports.DefaultRoot)
	})

	t.Run("a client verifies the server, and takes its token from the file in the given root", func(t *testing.T) {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, r.Header.Get("Authorization"))
		}))
		defer server.Close()
		dir := imports.Dir(t.TempDir())
		ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
		mount(t, dir, "lister", &clientcmdapi.Cluster{Server: server.URL, CertificateAuthorityData: ca})
		account, err := dir.Load("lister")
		require.NoError(t, err)
		assert.Equal(t, "remote", account.Namespace)

		write(t, dir, "lister", v1alpha1.ImportKeyToken, "renewed")
		client, err := rest.HTTPClientFor(account.Config)
		require.NoError(t, err)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, account.Config.Host, http.NoBody)
		require.NoError(t, err)
		response, err := client.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		login, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		assert.Equal(t, "Bearer renewed", string(login))
	})

	t.Run("a missing import names those that are there, and the remedy", func(t *testing.T) {
		dir := imports.Dir(t.TempDir())
		mount(t, dir, "lister", nowhere)
		_, err := dir.Load("other")
		require.ErrorIs(t, err, imports.ErrNotMounted)
		for _, part := range []string{"has lister", v1alpha1.ImportNameKey, v1alpha1.LabelImportsEnabled + "=" + v1alpha1.ImportsEnabled} {
			assert.ErrorContains(t, err, part)
		}
	})

	t.Run("a path is no name", func(t *testing.T) {
		for _, name := range []string{"", ".", "..", "team/lister"} {
			_, err := imports.Dir(t.TempDir()).Load(name)
			assert.ErrorContains(t, err, "is not the name")
		}
	})

	t.Run("a broken file is named, and not quoted", func(t *testing.T) {
		for want, file := range map[string][2]string{
			"config is not a kubeconfig":    {"config", "users: hush"},
			"config has no current context": {"config", ""},
			"token is empty":                {"token", "\n"},
		} {
			dir := imports.Dir(t.TempDir())
			mount(t, dir, "lister", nowhere)
			write(t, dir, "lister", file[0], file[1])
			_, err := dir.Load("lister")
			require.ErrorContains(t, err, want)
			assert.NotContains(t, err.Error(), "hush")
		}
	})
}

func TestNames(t *testing.T) {
	dir := imports.Dir(filepath.Join(t.TempDir(), "imports"))
	names, err := dir.Names()
	require.NoError(t, err)
	assert.Empty(t, names)

	mount(t, dir, "b", nowhere)
	mount(t, dir, "a", nowhere)
	write(t, dir, "..data", "token", "a volume's own folder")
	write(t, dir, "", "stray", "a file")
	names, err = dir.Names()
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b"}, names)
}
