package e2e

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

func TestCopiesStayWhileTheirGrantIsReplaced(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	p := env.createGrantedPull()

	for range 10 {
		env.createAgain(p.grant)
		env.awaitRuleReason(p.grant, v1alpha1.ReasonGranted)
		env.assertUnchanged(p.replica)
		require.False(t, t.Failed())
	}
	env.awaitRuleReason(p.rule, v1alpha1.ReasonReplicated)
	env.delete(p.grant)
	env.awaitGone(p.replica)
}

func TestCopiesStayWhileTheWatchOfGrantsIsBehind(t *testing.T) {
	t.Parallel()
	env := newCopyEnv(t)
	require.NoError(t, env.operator.Stop())
	watch := &grantWatch{resumed: make(chan struct{})}
	env.hub.NewOperator(t, testbed.OperatorOptions{Flags: operatorFlags, Kubeconfig: watch.serve(t, env.hub)})
	p := env.createGrantedPull()

	// The operator learns that the grant has gone, and not that another has come.
	watch.hidden.Store(new(uniqueName("successor")))
	successor := p.owner.ruleManifest(v1alpha1.KindReplicationSourceConfig, `{sources: [{name: tls}], allowedNamespaces: [{name: %s}]}`, p.reader.ns)
	successor.SetName(*watch.hidden.Load())
	env.delete(p.grant)
	env.create(successor)
	env.eventually(func(c *assert.CollectT) {
		requests, err := env.hub.Requests()
		require.NoError(c, err)
		asked := requests.For("replicationsourceconfigs").Reads().Where(func(r testbed.Request) bool { return r.Namespace == p.owner.ns })
		_, gone := env.current(p.replica)
		assert.True(c, len(asked) > 1 || gone != nil, "the operator has not asked the server twice: %v", asked)
	})
	env.assertUnchanged(p.replica)

	close(watch.resumed)
	env.awaitRuleReason(successor, v1alpha1.ReasonGranted)
	env.awaitRuleReason(p.rule, v1alpha1.ReasonReplicated)
	env.assertUnchanged(p.replica)
}

// grantWatch is a proxy that stalls the watch of grants once that mentions the hidden name, until resumed is closed.
type grantWatch struct {
	hidden  atomic.Pointer[string]
	resumed chan struct{}
}

// serve returns a kubeconfig that reaches the hub through the proxy, with the operator's rights.
func (w *grantWatch) serve(t *testing.T, hub *testbed.Hub) []byte {
	t.Helper()
	login, err := hub.AccountKubeconfig(t.Context(), testbed.OperatorNamespace, testbed.OperatorAccount)
	require.NoError(t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(login)
	require.NoError(t, err)
	target, err := url.Parse(config.Host)
	require.NoError(t, err)

	proxy := &httputil.ReverseProxy{FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Del("Accept-Encoding") // The events must be readable here.
	}}
	proxy.Transport, err = rest.TransportFor(config)
	require.NoError(t, err)
	proxy.ModifyResponse = func(response *http.Response) error {
		if request := response.Request; strings.HasSuffix(request.URL.Path, "/replicationsourceconfigs") && request.URL.Query().Has("watch") {
			response.Body = w.stall(request.Context(), response.Body)
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)

	var direct kubeconfig
	direct.Server = server.URL
	return []byte(direct.String())
}

// stall passes on a stream of JSON events, one line at a time.
func (w *grantWatch) stall(ctx context.Context, events io.ReadCloser) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		defer func() { _, _ = events.Close(), writer.Close() }()
		for lines := bufio.NewReader(events); ; {
			line, err := lines.ReadBytes('\n')
			if hidden := w.hidden.Load(); hidden != nil && bytes.Contains(line, []byte(*hidden)) {
				select {
				case <-w.resumed:
				case <-ctx.Done():
				}
			}
			if _, closed := writer.Write(line); err != nil || closed != nil {
				return
			}
		}
	}()
	return reader
}
