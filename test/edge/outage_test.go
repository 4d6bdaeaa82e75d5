package edge

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

const allConfigMaps = `downSyncedResources: [{version: v1, kind: ConfigMap, namespace: $name, name: "*"}]`

// respondWith answers with code every request whose path contains part.
func respondWith(code int, part string) fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, part) {
			return false
		}
		w.WriteHeader(code)
		return true
	}
}

// dropConnections closes the connection instead of answering.
func dropConnections(p *proxy) fault {
	return func(http.ResponseWriter, *http.Request) bool {
		p.server.CloseClientConnections()
		return true
	}
}

func TestOutageDeletesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		name  string
		fault func(*proxy) fault
		// reported is the expected reason in the status. It is empty if the fault also blocks status writes.
		reported v1alpha1.Reason
	}{
		"upstream is down":            {"down", dropConnections, ""},
		"upstream answers 404":        {"all-404", func(*proxy) fault { return respondWith(http.StatusNotFound, "/") }, ""},
		"upstream answers 403":        {"all-403", func(*proxy) fault { return respondWith(http.StatusForbidden, "/") }, ""},
		"one kind is answered by 404": {"kind-404", func(*proxy) fault { return respondWith(http.StatusNotFound, "/api/v1") }, v1alpha1.ReasonPending},
		"one list is answered by 404": {"list-404", func(*proxy) fault { return respondWith(http.StatusNotFound, "/configmaps") }, v1alpha1.ReasonFailed},
		"one list is answered by 403": {"list-403", func(*proxy) fault { return respondWith(http.StatusForbidden, "/configmaps") }, v1alpha1.ReasonNotAllowed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env, hubProxy := newEnv(t, c.name, sharedEdge), newProxy(t, hub, "")
			env.userKubeconfig = hubProxy.kubeconfigThroughProxy(env.userKubeconfig)
			env.setSpec(allConfigMaps)
			env.connect()
			for _, name := range []string{"kept", "running", "restarted"} {
				env.hub.create(env.configMap(name), ``)
			}
			env.awaitCounts(3, 0)

			// In the second round the agent restarts during the outage, so it has no cached state.
			for round, dropped := range []string{"running", "restarted"} {
				hubProxy.fail(c.fault(hubProxy))
				hubProxy.awaitRefusals(1)
				env.hub.delete(env.configMap(dropped))
				env.hub.create(env.configMap("after-"+dropped), ``)
				if round > 0 {
					env.agent().Kill()
					env.startAgent()
				}
				hubProxy.awaitRefusals(5)
				if c.reported != "" {
					env.awaitProblem("*", c.reported)
				}
				env.edge.get(env.configMap(dropped))

				hubProxy.restore()
				env.edge.await(env.configMap("after-" + dropped))
				env.edge.awaitGone(env.configMap(dropped))
				env.awaitCounts(3, 0)
			}
			_, onEdge := env.writes()
			assert.Len(t, deletes(onEdge), 2)
		})
	}
}

func TestAgentKilledDuringSyncResumes(t *testing.T) {
	t.Parallel()
	const total, created = 60, 20
	env := newEnv(t, "killed", sharedEdge)
	env.setSpec(allConfigMaps)
	manifest, _ := env.register()
	env.edge.apply(manifest)
	env.edge.create(namespace(env.name), ``)
	for i := range total {
		require.NoError(t, hub.Client.Create(t.Context(), env.configMap(fmt.Sprint("item-", i)).object(t, ``)))
	}

	var creates atomic.Int64
	env.edgeProxy = newProxy(t, sharedEdge, "")
	env.edgeProxy.fail(func(w http.ResponseWriter, r *http.Request) bool {
		return r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/configmaps") && creates.Add(1) > created && respondWith(http.StatusServiceUnavailable, "/")(w, r)
	})
	env.startAgent()
	var first corev1.ConfigMapList
	eventually(t, func(c *assert.CollectT) {
		require.NoError(c, sharedEdge.Client.List(t.Context(), &first, client.InNamespace(env.name), client.HasLabels{v1alpha1.LabelOutput}))
		assert.Len(c, first.Items, created)
	})
	env.agent().Kill()

	dropped := env.configMap(first.Items[0].Name)
	env.hub.delete(dropped)
	env.edgeProxy.restore()
	env.startAgent()
	env.awaitCounts(total-1, 0)
	env.edge.awaitGone(dropped)
	for _, before := range first.Items[1:] {
		assert.Equal(t, before.ResourceVersion, env.edge.get(env.configMap(before.Name)).GetResourceVersion(), "%s was written again", before.Name)
	}
}
