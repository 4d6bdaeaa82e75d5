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

// quiet is for the servers, which would log each broken connection.
var quiet = log.New(io.Discard, "", 0)

// proxy stands in front of an API server, and misbehaves on demand. It speaks HTTP/2, and has no credential of its own.
type proxy struct {
	*switchboard
	url     string
	ca      []byte
	forward *httputil.ReverseProxy
	// hits counts the requests that a fault has touched.
	hits atomic.Int64

	mu      sync.Mutex
	streams map[*stream]bool
	// stalled picks the resources whose new watches are mute.
	stalled func(resource string) bool
	// compacted holds the watches that may not resume.
	compacted map[string]bool
	// refusal is the status that every other request gets, if any.
	refusal, requests int
	// published is each status and Event that was sent, however briefly it stood.
	published bytes.Buffer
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
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: anonymous, FlushInterval: -1, ErrorLog: quiet,
	}}
	server := httptest.NewUnstartedServer(p)
	p.switchboard = &switchboard{Listener: server.Listener}
	server.Listener, server.Config.ErrorLog = p.switchboard, quiet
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
	code, late := p.admit(req, body)
	switch {
	case code != 0:
		if late {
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

// admit returns the status to refuse a request with, or zero. late says that the write is to be made all the same.
func (p *proxy) admit(req *http.Request, body []byte) (code int, late bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if strings.HasSuffix(req.URL.Path, "/status") || strings.Contains(req.URL.Path, "/events") {
		p.published.Write(body)
	}
	writes := req.Method != http.MethodGet
	if p.refusal == 0 || p.refusal == http.StatusConflict && !writes {
		return 0, false
	}
	if p.requests++; p.requests%2 == 0 {
		return 0, false
	}
	p.hits.Add(1)
	return p.refusal, writes && p.refusal == http.StatusInternalServerError && p.requests%4 == 1
}

// refuse quotes a Secret that it was sent, as an admission webhook may.
func refuse(w http.ResponseWriter, req *http.Request, code int, body []byte) {
	status := apierrors.NewGenericServerResponse(code, req.Method, schema.GroupResource{}, "", "", 0, false).Status()
	status.APIVersion, status.Kind, status.Message = "v1", "Status", "refused by the proxy"
	if strings.Contains(req.URL.Path, "/secrets") {
		status.Message += fmt.Sprintf(": %s", body)
	}
	if code == http.StatusTooManyRequests && req.Method != http.MethodPut {
		w.Header().Set("Retry-After", "1") // With it client-go retries, and without it the caller must.
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(status)
}

// stream is one open watch.
type stream struct {
	http.ResponseWriter
	resource, key string
	// A mute stream has its headers sent, and never another byte.
	mute atomic.Bool
	end  context.CancelFunc
}

func (s *stream) Write(data []byte) (int, error) {
	if s.mute.Load() {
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
		s.mute.Store(true)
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
	if s.mute.Load() {
		<-ctx.Done()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.streams, s)
}

// expire answers a watch as a server does that has compacted its history.
func expire(w http.ResponseWriter) {
	status := apierrors.NewResourceExpired("too old resource version").Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(metav1.WatchEvent{Type: string(watch.Error), Object: runtime.RawExtension{Object: &status}})
}

// stall makes watches mute for good: those that are open, and those that are opened before heal.
func (p *proxy) stall(picked func(resource string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled = picked
	for s := range p.streams {
		if picked(s.resource) {
			s.mute.Store(true)
			p.hits.Add(1)
		}
	}
}

// compact ends the stall and every watch, and lets none resume.
func (p *proxy) compact() {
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
	p.refusal, p.requests = code, 0
}

// heal spares new requests. What is mute or frozen stays so: only its client can get out of that.
func (p *proxy) heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled, p.refusal = nil, 0
}

// takePublished returns the statuses and Events since the last call.
func (p *proxy) takePublished() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.published.Reset()
	return p.published.String()
}
