// Package imports loads the service account imports that are mounted into a pod, so
// that it can call the API of another cluster. It depends on client-go alone.
package imports

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// DefaultRoot is where the webhook mounts imports, each in a folder of its name.
const DefaultRoot = "/var/run/secrets/admiralty.io/serviceaccountimports"

const (
	annotation = "multicluster.admiralty.io/service-account-import.name"
	configFile = "config"
	tokenFile  = "token"
)

// ErrNotMounted is wrapped by the error for an import that the pod does not have.
var ErrNotMounted = errors.New("not mounted")

// Import is a service account of another cluster.
type Import struct {
	// Config authenticates as the account. Clients built from it reread the token file about once a minute, so they pick up
	// renewed tokens.
	Config *rest.Config
	// Namespace is the account's namespace in its cluster.
	Namespace string
}

// Load returns the import of this name under DefaultRoot.
func Load(name string) (Import, error) { return Dir(DefaultRoot).Load(name) }

// Names lists the imports under DefaultRoot.
func Names() ([]string, error) { return Dir(DefaultRoot).Names() }

// Dir is a folder that holds a folder for each import. The empty Dir is DefaultRoot.
type Dir string

func (d Dir) path() string { return cmp.Or(string(d), DefaultRoot) }

// Names returns the sorted names of the imports. A pod with no imports gets an empty list and no error.
func (d Dir) Names() ([]string, error) {
	entries, err := os.ReadDir(d.path())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("listing service account imports: %w", err)
	}
	var names []string
	for _, entry := range entries {
		// Use Stat, because the entries of a mounted volume are symbolic links.
		if info, err := os.Stat(filepath.Join(d.path(), entry.Name())); err == nil && info.IsDir() && isName(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// Load returns the import of this name. It does not contact the cluster.
func (d Dir) Load(name string) (Import, error) {
	if !isName(name) {
		return Import{}, fmt.Errorf("%q is not the name of a service account import", name)
	}
	folder, err := filepath.Abs(filepath.Join(d.path(), name))
	if err != nil {
		return Import{}, fmt.Errorf("service account import %s: %w", name, err)
	}
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		mounted, _ := d.Names()
		return Import{}, fmt.Errorf(
			"service account import %s is %w in %s, which has %s; list it in the pod's annotation %s, and label the namespace multicluster-service-account=enabled",
			name, ErrNotMounted, d.path(), cmp.Or(strings.Join(mounted, ", "), "none"), annotation)
	}
	loaded, err := read(folder)
	if err != nil {
		return Import{}, fmt.Errorf("service account import %s: %w; see the status of its ServiceAccountImport", name, err)
	}
	return loaded, nil
}

func isName(name string) bool {
	return name != "" && !strings.HasPrefix(name, ".") && !strings.ContainsAny(name, `/\`)
}

// read loads the cluster's address from the kubeconfig in folder, and the token from the file next to it.
func read(folder string) (Import, error) {
	configPath, tokenPath := filepath.Join(folder, configFile), filepath.Join(folder, tokenFile)
	data, err := os.ReadFile(configPath)
	if err != nil {
		return Import{}, err
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		return Import{}, fmt.Errorf("%s is not a kubeconfig", configPath) // The parser's error may quote the token.
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.Clusters[current.Cluster] == nil || config.Clusters[current.Cluster].Server == "" {
		return Import{}, fmt.Errorf("%s has no current context with a server", configPath)
	}
	data, err = os.ReadFile(tokenPath)
	if err != nil {
		return Import{}, err
	}
	token := strings.TrimSpace(string(data))
	if token == "" {
		return Import{}, fmt.Errorf("%s is empty", tokenPath)
	}
	cluster := config.Clusters[current.Cluster]
	return Import{Namespace: current.Namespace, Config: &rest.Config{
		Host: cluster.Server, BearerToken: token, BearerTokenFile: tokenPath,
		TLSClientConfig: rest.TLSClientConfig{
			CAData: cluster.CertificateAuthorityData, ServerName: cluster.TLSServerName, Insecure: cluster.InsecureSkipTLSVerify,
		},
	}}, nil
}
