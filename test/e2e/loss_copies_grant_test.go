package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// grantReplaceWindow is how long the copies of a deleted grant stay.
const grantReplaceWindow = 3 * time.Second

func TestCopiesStayWhileTheirGrantIsReplaced(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	p := env.createGrantedPull()

	for replaced := 0; replaced < 10; {
		started := time.Now()
		if env.createAgain(p.grant); time.Since(started) >= grantReplaceWindow {
			p = env.createGrantedPull() // The server was so slow that the copy may rightly be gone.
			continue
		}
		env.awaitRuleReason(p.grant, v1alpha1.ReasonGranted)
		env.assertUnchanged(p.replica)
		require.False(t, t.Failed())
		replaced++
	}
	env.awaitRuleReason(p.rule, v1alpha1.ReasonReplicated)
	env.delete(p.grant)
	env.awaitGone(p.replica)
}

func TestCopiesStayWhileTheWatchOfGrantsIsBehind(t *testing.T) {
	t.Parallel()
	env := newCopyEnv(t)
	require.NoError(t, env.operator.Stop())
	watch := &grantWatch{}
	env.hub.NewOperator(t, testbed.OperatorOptions{Flags: operatorFlags, Kubeconfig: watch.serve(t, env.hub)})
	p := env.createGrantedPull()

	// The operator learns that the grant has gone only once another has come, and does not learn of that one.
	successor := p.owner.ruleManifest(v1alpha1.KindReplicationSourceConfig, `{sources: [{name: tls}], allowedNamespaces: [{name: %s}]}`, p.reader.ns)
	showDeletion, showSuccessor := watch.holdAt(p.grant.GetName()), watch.holdAt(successor.GetName())
	env.delete(p.grant)
	env.create(successor)
	showDeletion()
	env.eventually(func(c *assert.CollectT) {
		requests, err := env.hub.Requests()
		require.NoError(c, err)
		asked := requests.For("replicationsourceconfigs").Reads().Where(func(r testbed.Request) bool { return r.Namespace == p.owner.ns })
		_, gone := env.current(p.replica)
		assert.True(c, len(asked) > 1 || gone != nil, "the operator has not asked the server twice: %v", asked)
	})
	env.assertUnchanged(p.replica)

	showSuccessor()
	env.awaitRuleReason(successor, v1alpha1.ReasonGranted)
	env.awaitRuleReason(p.rule, v1alpha1.ReasonReplicated)
	env.assertUnchanged(p.replica)
}

// grantWatch is a proxy that can stall the watch of grants.
type grantWatch struct {
	// holds maps the name of a grant to a channel that is closed when its events may pass.
	holds sync.Map
}

// holdAt stalls the watch at the next event about a grant, until resume is called.
func (w *grantWatch) holdAt(name string) (resume func()) {
	resumed := make(chan struct{})
	w.holds.Store(name, resumed)
	return func() { close(resumed) }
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
			var event struct{ Object metav1.PartialObjectMetadata }
			_ = json.Unmarshal(line, &event) // The stream may end within a line.
			if resumed, held := w.holds.Load(event.Object.Name); held {
				select {
				case <-resumed.(chan struct{}):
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
