package chaos

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kubeferry.dev/kubeferry/test/pki"
	"kubeferry.dev/kubeferry/test/testbed"
)

// discardLog silences the HTTP servers, which would log each broken connection.
var discardLog = log.New(io.Discard, "", 0)

// proxy is an HTTP/2 reverse proxy to an API server that can inject faults. It adds no credentials to requests.
type proxy struct {
	*faultyListener
	url     string
	ca      []byte
	forward *httputil.ReverseProxy
	// hits counts the requests that a fault has touched.
	hits atomic.Int64
	// expiredPages counts the requests for a further page that were answered with 410 Gone.
	expiredPages atomic.Int64
	// pagesExpire makes clients list in pages, and lets every page but the first expire.
	pagesExpire atomic.Bool
	// unavailable answers every request with 429, after which a client resumes its watches and does not list again.
	unavailable atomic.Bool

	mu      sync.Mutex
	streams map[*stream]bool
	// stalled selects the resources whose new watches are muted.
	stalled func(resource string) bool
	// compacted holds the watches that may not resume.
	compacted map[string]bool
	// errorCode, if not zero, is the HTTP status returned for every second request. requests counts them.
	errorCode, requests int
	// statusesAndEvents collects the body of every status and Event write, for the leak check.
	statusesAndEvents bytes.Buffer
}

func newProxy(t *testing.T, cluster *testbed.Cluster) *proxy {
	target, err := url.Parse(cluster.Server())
	require.NoError(t, err)
	anonymous, err := rest.TransportFor(rest.AnonymousClientConfig(cluster.Config))
	require.NoError(t, err)
	ca := pki.NewCA("proxy")
	pair := ca.Server("127.0.0.1")
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	require.NoError(t, err)

	p := &proxy{ca: ca.Cert, streams: map[*stream]bool{}, compacted: map[string]bool{}, forward: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: anonymous, FlushInterval: -1, ErrorLog: discardLog,
	}}
	server := httptest.NewUnstartedServer(p)
	p.faultyListener = &faultyListener{Listener: server.Listener}
	server.Listener, server.Config.ErrorLog = p.faultyListener, discardLog
	server.EnableHTTP2, server.TLS = true, &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)
	t.Cleanup(func() { p.cut() })
	p.url = server.URL
	return p
}

func kubeconfig(t *testing.T, server string, ca []byte, token string) []byte {
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"c": {Server: server, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"c": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "c"}},
		CurrentContext: "c",
	})
	require.NoError(t, err)
	return data
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	code, applyAnyway := p.admit(req, body)
	switch {
	case p.unavailable.Load():
		refuse(w, req, http.StatusTooManyRequests, nil)
	case p.pagesExpire.Load() && isList(req):
		p.serveExpiringList(w, req)
	case code != 0:
		if applyAnyway {
			p.forward.ServeHTTP(httptest.NewRecorder(), req)
		}
		refuse(w, req, code, body)
	case isWatch(req):
		p.serveWatch(w, req)
	default:
		p.forward.ServeHTTP(w, req)
	}
}

func isWatch(req *http.Request) bool { return req.URL.Query().Get("watch") == "true" }

// admit returns the HTTP status to refuse a request with, or zero to forward it. applyAnyway means that the write should
// reach the server although the client gets an error.
func (p *proxy) admit(req *http.Request, body []byte) (code int, applyAnyway bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if strings.HasSuffix(req.URL.Path, "/status") || strings.Contains(req.URL.Path, "/events") {
		p.statusesAndEvents.Write(body)
	}
	writes := req.Method != http.MethodGet
	if p.errorCode == 0 || p.errorCode == http.StatusConflict && !writes {
		return 0, false
	}
	if p.requests++; p.requests%2 == 0 {
		return 0, false
	}
	p.hits.Add(1)
	return p.errorCode, writes && p.errorCode == http.StatusInternalServerError && p.requests%4 == 1
}

// refuse writes an error response. For a Secret it quotes the request body, as an admission webhook might.
func refuse(w http.ResponseWriter, req *http.Request, code int, body []byte) {
	status := apierrors.NewGenericServerResponse(code, req.Method, schema.GroupResource{}, "", "", 0, false).Status()
	status.APIVersion, status.Kind, status.Message = "v1", "Status", "refused by the proxy"
	if strings.Contains(req.URL.Path, "/secrets") {
		status.Message += fmt.Sprintf(": %s", body)
	}
	if code == http.StatusTooManyRequests && req.Method != http.MethodPut {
		w.Header().Set("Retry-After", "1") // client-go retries by itself only if this header is set.
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(status)
}

// stream is one open watch.
type stream struct {
	http.ResponseWriter
	resource, key string
	// A muted stream sends its headers and nothing after them.
	muted atomic.Bool
	end   context.CancelFunc
}

func (s *stream) Write(data []byte) (int, error) {
	if s.muted.Load() {
		return len(data), nil
	}
	return s.ResponseWriter.Write(data)
}

func (s *stream) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (p *proxy) serveWatch(w http.ResponseWriter, req *http.Request) {
	// Without the server in its context, a ReverseProxy ends a broken reply cleanly, as an API server would.
	ctx, end := context.WithCancel(context.WithValue(req.Context(), http.ServerContextKey, nil))
	defer end()
	query := req.URL.Query()
	s := &stream{ResponseWriter: w, resource: path.Base(req.URL.Path), key: req.URL.Path + "?" + query.Get("labelSelector"), end: end}

	p.mu.Lock()
	p.streams[s] = true
	if p.stalled != nil && p.stalled(s.resource) {
		s.muted.Store(true)
		p.hits.Add(1)
	}
	tooOld := p.compacted[s.key] && !query.Has("sendInitialEvents")
	delete(p.compacted, s.key)
	p.mu.Unlock()

	if tooOld {
		p.hits.Add(1)
		expire(s)
	} else {
		p.forward.ServeHTTP(s, req.WithContext(ctx))
	}
	if s.muted.Load() {
		<-ctx.Done()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.streams, s)
}

// expire answers a watch with 410 Gone, as an API server does after compaction.
func expire(w http.ResponseWriter) {
	status := apierrors.NewResourceExpired("too old resource version").Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(metav1.WatchEvent{Type: string(watch.Error), Object: runtime.RawExtension{Object: &status}})
}

// stall permanently mutes the matching watches: those that are open, and those opened before clearFaults.
func (p *proxy) stall(matches func(resource string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled = matches
	for s := range p.streams {
		if matches(s.resource) {
			s.muted.Store(true)
			p.hits.Add(1)
		}
	}
}

// compactWatches ends the stall, closes every watch, and makes each attempt to resume one fail with 410 Gone.
func (p *proxy) compactWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled = nil
	for s := range p.streams {
		p.compacted[s.key] = true
		s.end()
	}
}

func (p *proxy) refuseWith(code int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.errorCode, p.requests = code, 0
}

// clearFaults lets new requests succeed. Muted watches and frozen connections stay so, because the client must recover from
// those by itself.
func (p *proxy) clearFaults() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled, p.errorCode = nil, 0
	p.pagesExpire.Store(false)
	p.unavailable.Store(false)
}

// takeStatusesAndEvents returns the statuses and Events since the last call.
func (p *proxy) takeStatusesAndEvents() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.statusesAndEvents.Reset()
	return p.statusesAndEvents.String()
}
