package fleet

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/watchdog"
)

// dialTimeout bounds the TCP and the TLS handshake, each.
const dialTimeout = 5 * time.Second

// defaultMaxReply is a page of the largest objects that a server takes.
const defaultMaxReply = 160 << 20

var errClosed = errors.New("the connection was closed")

// Connection is the way to one cluster.
type Connection struct {
	// Server is the cluster's address, and CA the bundle that verifies it.
	Server string
	CA     []byte
	// ServerName and Insecure are the rest of what a client needs to trust it.
	ServerName string
	Insecure   bool

	proxy string

	config *rest.Config
	http   *http.Client
	client func() (client.WithWatch, error)

	login    atomic.Pointer[login]
	closed   atomic.Bool
	maxReply atomic.Int64
	dialer   *connrotation.Dialer
}

// Local wraps the operator's own client as a Connection. It is never closed.
func Local(config *rest.Config, httpClient *http.Client, c client.WithWatch) *Connection {
	ca := config.CAData
	if len(ca) == 0 && config.CAFile != "" {
		ca, _ = os.ReadFile(config.CAFile) // The client has read it already.
	}
	return &Connection{
		Server: config.Host, CA: ca, ServerName: config.ServerName, Insecure: config.Insecure, config: config, http: httpClient,
		client: func() (client.WithWatch, error) { return c, nil },
	}
}

// Dial prepares a connection, and sends nothing yet. It reads no file and runs no program. The caller closes it.
func Dial(cluster argocd.Cluster) (*Connection, error) {
	return dial(cluster, watchdog.DefaultTimeout)
}

func dial(cluster argocd.Cluster, silence time.Duration) (*Connection, error) {
	tlsSettings := cluster.Config.TLSClientConfig
	tlsConfig, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{
		Insecure: tlsSettings.Insecure, ServerName: tlsSettings.ServerName,
		CAData: tlsSettings.CAData, CertData: tlsSettings.CertData, KeyData: tlsSettings.KeyData,
	}})
	if err != nil {
		return nil, fmt.Errorf("its TLS settings are unusable: %w", err)
	}
	c := &Connection{
		Server: cluster.Server, CA: tlsSettings.CAData, ServerName: tlsSettings.ServerName, Insecure: tlsSettings.Insecure, proxy: cluster.Config.ProxyURL,
		config: kube.Tune(&rest.Config{Host: cluster.Server}),
		dialer: connrotation.NewDialer((&net.Dialer{Timeout: dialTimeout, KeepAlive: 30 * time.Second}).DialContext),
	}
	// A transport of its own, since client-go's cache would keep it for ever.
	transport := &http.Transport{
		TLSClientConfig: tlsConfig, TLSHandshakeTimeout: dialTimeout, DialContext: c.dialer.DialContext,
		MaxIdleConnsPerHost: 16, DisableCompression: cluster.Config.DisableCompression,
	}
	if cluster.Config.ProxyURL != "" {
		proxy, err := url.Parse(cluster.Config.ProxyURL)
		if err != nil {
			return nil, errors.New("its proxyUrl is not a URL")
		}
		transport.Proxy = http.ProxyURL(proxy)
	}
	c.SetLogin(cluster.Config)
	c.LimitReplies(defaultMaxReply)
	c.http = &http.Client{
		Transport: &authenticator{conn: c, next: watchdog.Wrap(utilnet.SetTransportDefaults(transport), silence)},
		// The credential is for this server alone.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	c.client = sync.OnceValues(func() (client.WithWatch, error) { return kube.NewClient(c.config, c.http) })
	return c, nil
}

// Client returns a client for the kinds that kube.NewClient knows.
func (c *Connection) Client() (client.WithWatch, error) {
	return c.client()
}

// LimitReplies bounds the size of each reply, but for a watch, whose decoder bounds each event.
func (c *Connection) LimitReplies(bytes int64) {
	c.maxReply.Store(bytes)
}

// Close ends every request and watch, and refuses new ones.
func (c *Connection) Close() {
	c.closed.Store(true)
	c.dialer.CloseAll()
}

// sameEndpoint reports whether one transport serves both clusters.
func sameEndpoint(a, b argocd.Cluster) bool {
	return a.Server == b.Server && a.Config.ProxyURL == b.Config.ProxyURL && a.Config.DisableCompression == b.Config.DisableCompression &&
		reflect.DeepEqual(a.Config.TLSClientConfig, b.Config.TLSClientConfig)
}
