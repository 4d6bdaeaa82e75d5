package edge

import (
	"crypto/tls"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"kubeferry.dev/kubeferry/test/pki"
	"kubeferry.dev/kubeferry/test/testbed"
)

// fault can answer a request instead of the server. It returns false to let the request through.
type fault func(http.ResponseWriter, *http.Request) bool

// proxy is a reverse proxy to a cluster, on loopback and under a path prefix. It adds no credentials to requests.
type proxy struct {
	t       *testing.T
	server  *httptest.Server
	path    string
	fault   atomic.Pointer[fault]
	refused atomic.Int64
}

func newProxy(t *testing.T, cluster *testbed.Cluster, path string) *proxy {
	target, err := url.Parse(cluster.Server())
	require.NoError(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(cluster.Config))
	require.NoError(t, err)
	silent := log.New(io.Discard, "", 0)
	forward := http.StripPrefix(path, &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, FlushInterval: -1, ErrorLog: silent,
	})

	p := &proxy{t: t, path: path}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer := p.fault.Load(); answer != nil && (*answer)(w, r) {
			p.refused.Add(1)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	pair := pki.NewCA("proxy").Server("127.0.0.1")
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	require.NoError(t, err)
	p.server.TLS, p.server.EnableHTTP2, p.server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}}, true, silent
	p.server.StartTLS()
	t.Cleanup(func() {
		// An agent may still be running, and Close would wait for its watches.
		_ = p.server.Config.Close()
	})
	return p
}

// kubeconfigThroughProxy returns a kubeconfig that has the same login, and goes through the proxy.
func (p *proxy) kubeconfigThroughProxy(kubeconfig []byte) []byte {
	config, err := clientcmd.Load(kubeconfig)
	require.NoError(p.t, err)
	for _, cluster := range config.Clusters {
		cluster.Server = p.server.URL + p.path
		cluster.CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	}
	rerouted, err := clientcmd.Write(*config)
	require.NoError(p.t, err)
	return rerouted
}

// fail injects a fault, and closes the open connections so that watches hit it too.
func (p *proxy) fail(f fault) {
	p.fault.Store(&f)
	p.server.CloseClientConnections()
}

func (p *proxy) restore() { p.fault.Store(nil) }

// awaitRefusals waits until the fault has answered count more requests.
func (p *proxy) awaitRefusals(count int64) {
	p.t.Helper()
	want := p.refused.Load() + count
	eventually(p.t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, p.refused.Load(), want) })
}
