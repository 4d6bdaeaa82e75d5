package userconfig

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/kube"
)

const handshakeTimeout = 5 * time.Second

// Endpoint is the address and TLS settings that another cluster needs to reach this one. It refers to no local file.
type Endpoint struct {
	Server, ServerName string
	// CA is PEM. If it is empty, the system's roots are trusted.
	CA       []byte
	Insecure bool

	// dialErr is set if an overriding address could not be reached from this machine, so its CA was not checked.
	dialErr error
	// proxied is true if the user's context has a proxy, which is not part of the Endpoint.
	proxied bool
}

// Endpoint returns the context's endpoint. If server is set, it returns that address instead, with the first CA and
// server name that verify it. An address that cannot be reached from this machine gives a warning, not an error.
func (c *Cluster) Endpoint(ctx context.Context, server string) (Endpoint, error) {
	own, err := c.contextEndpoint()
	if err != nil {
		return own, err
	}
	e := own
	e.Server = cmp.Or(server, own.Server)
	u, err := url.Parse(e.Server)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(e.Server, "?#") {
		return Endpoint{}, errors.New("the server's address is not of the form https://host[:port][/path]")
	}
	if e.Server = strings.TrimRight(e.Server, "/"); e.Server == own.Server {
		return e, nil
	}
	e.proxied = false
	// Try the context's own TLS settings first. Others are worth trying only if the certificate fails verification.
	if err = e.probe(ctx); !errors.As(err, new(*tls.CertificateVerificationError)) {
		e.dialErr = err
		return e, nil
	}
	for _, other := range []Endpoint{
		{Server: e.Server, CA: own.CA},
		{Server: e.Server, CA: own.CA, ServerName: hostOf(own.Server)},
		{Server: e.Server, CA: c.inClusterCA(ctx)},
		{Server: e.Server},
	} {
		if other.probe(ctx) == nil {
			return other, nil
		}
	}
	return Endpoint{}, fmt.Errorf("no CA of context %q verifies %s: %w", c.Context, e.Server, err)
}

func (c *Cluster) contextEndpoint() (e Endpoint, err error) {
	e = Endpoint{
		Server: strings.TrimRight(c.Config.Host, "/"), ServerName: c.Config.ServerName,
		CA: c.Config.CAData, Insecure: c.Config.Insecure, proxied: c.Config.Proxy != nil,
	}
	if len(e.CA) == 0 && c.Config.CAFile != "" {
		if e.CA, err = os.ReadFile(c.Config.CAFile); err != nil {
			return e, fmt.Errorf("read the CA of context %q: %w", c.Context, err)
		}
	}
	return e, nil
}

// inClusterCA returns the CA that the cluster's pods trust, or nil.
func (c *Cluster) inClusterCA(ctx context.Context) []byte {
	var published corev1.ConfigMap
	if c.Client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "kube-root-ca.crt"}, &published) != nil {
		return nil
	}
	return []byte(published.Data[corev1.ServiceAccountRootCAKey])
}

// probe sends one request without credentials, to check the TLS handshake.
func (e Endpoint) probe(ctx context.Context) error {
	httpClient, err := rest.HTTPClientFor(e.config())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, e.Server+"/version", nil)
	if err != nil {
		return err
	}
	resp, err := httpClient.Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func (e Endpoint) config() *rest.Config {
	return kube.Tune(&rest.Config{
		Host: e.Server, Timeout: requestTimeout,
		TLSClientConfig: rest.TLSClientConfig{CAData: e.CA, ServerName: e.ServerName, Insecure: e.Insecure},
	})
}

// As returns a client that authenticates with token. It connects to e if this machine can reach it directly, and
// otherwise to the context's address.
func (c *Cluster) As(token string, e Endpoint) (client.Client, error) {
	config := e.config()
	if e.dialErr != nil || e.proxied {
		config = rest.AnonymousClientConfig(c.Config)
	}
	config.BearerToken = token
	return client.New(config, client.Options{Scheme: kube.FullScheme, Mapper: c.Client.RESTMapper()})
}

// Warnings lists reasons why the endpoint may not work from another cluster. flag is the flag that overrides the
// address.
func (e Endpoint) Warnings(flag string) (warnings []string) {
	if isLoopback(hostOf(e.Server)) {
		warnings = append(warnings, fmt.Sprintf("%s is a loopback address, which in a pod is the pod itself; set %s to an address that pods can reach", e.Server, flag))
	}
	if kubeconfig.IsInCluster(e.Server) {
		warnings = append(warnings, fmt.Sprintf("%s is the in-cluster address, which in a pod is the pod's own cluster; set %s to an address that works from outside", e.Server, flag))
	}
	if e.proxied {
		warnings = append(warnings, fmt.Sprintf("the context's proxy-url is not passed on; if pods cannot reach %s without it, set %s", e.Server, flag))
	}
	if e.dialErr != nil {
		warnings = append(warnings, fmt.Sprintf("%s does not answer from here, so it is not known whether the context's CA verifies it (%v)", e.Server, e.dialErr))
	}
	if e.Insecure {
		warnings = append(warnings, "the context sets insecure-skip-tls-verify, so the token can be intercepted; give the context its CA")
	}
	return warnings
}

// Kubeconfig returns a self-contained kubeconfig whose cluster, user and context all have one name.
func (e Endpoint) Kubeconfig(name, namespace, token string) ([]byte, error) {
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: e.Server, TLSServerName: e.ServerName, CertificateAuthorityData: e.CA, InsecureSkipTLSVerify: e.Insecure,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	})
}

func hostOf(server string) string {
	u, err := url.Parse(server)
	if err != nil {
		return ""
	}
	return u.Hostname()
}

func isLoopback(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.IsLoopback() || addr.IsUnspecified()
	}
	return strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(host), "."), ".localhost")
}
