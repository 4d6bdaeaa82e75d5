package e2e

import (
	"context"
	"encoding/pem"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"kubeferry.dev/kubeferry/test/testbed"
)

func TestRestoredEtcdIsListedAgain(t *testing.T) {
	t.Parallel()
	hub := testbed.NewHub(t, testbed.Options{})
	balancer := newLoadBalancer(t, hub)
	env := newEnvOn(t, hub, hub.NewOperator(t, testbed.OperatorOptions{Flags: operatorFlags, Kubeconfig: balancer.kubeconfig}))
	source := env.createSecret("db")
	rule := env.createPushRule(`{source: {name: db}, targets: [{name: first}]}`)
	env.awaitRuleVersion(rule, source)
	backedUp := source.DeepCopy()
	require.NoError(t, balancer.holdDuring(t.Context(), hub.Backup))

	// Take the watches of Secrets and of rules far past any version that the restored server reaches in this test.
	for i := range 300 {
		env.patch(newNamespace(env.argocdNS, nil), `metadata: {annotations: {count: "%d"}}`, i)
	}
	env.rotateSecret(source)
	env.patch(rule, `spec: {targets: [{name: first}, {name: lost}]}`)
	env.awaitCopy(source, env.ns, "lost")
	env.awaitRuleVersion(rule, source)
	require.NoError(t, balancer.holdDuring(t.Context(), hub.Restore))

	env.rotateSecret(backedUp)
	env.awaitCopy(backedUp, env.ns, "first")
	env.patch(rule, `spec: {targets: [{name: first}, {name: second}]}`)
	env.awaitCopy(backedUp, env.ns, "second")
}

// loadBalancer hides an outage of the hub from the operator, whose watches then resume without an error.
type loadBalancer struct {
	kubeconfig []byte
	outage     sync.RWMutex
}

func newLoadBalancer(t *testing.T, hub *testbed.Hub) *loadBalancer {
	t.Helper()
	target, err := url.Parse(hub.Server())
	require.NoError(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(hub.Config))
	require.NoError(t, err)
	b := &loadBalancer{}
	server := httptest.NewTLSServer(&httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			b.outage.RLock()
			defer b.outage.RUnlock()
			r.SetURL(target)
		},
	})
	t.Cleanup(server.Close)

	login, err := hub.AccountKubeconfig(t.Context(), testbed.OperatorNamespace, testbed.OperatorAccount)
	require.NoError(t, err)
	config, err := clientcmd.Load(login)
	require.NoError(t, err)
	for _, cluster := range config.Clusters {
		cluster.Server = server.URL
		cluster.CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	}
	b.kubeconfig, err = clientcmd.Write(*config)
	require.NoError(t, err)
	return b
}

// holdDuring makes new requests wait until restart has returned.
func (b *loadBalancer) holdDuring(ctx context.Context, restart func(context.Context) error) error {
	b.outage.Lock()
	defer b.outage.Unlock()
	return restart(ctx)
}
