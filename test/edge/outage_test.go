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

const allConfigMaps = `downSyncedResources: [{version: v1, kind: ConfigMap, namespace: $site, name: "*"}]`

// answering gives a code to each request whose path has a part.
func answering(code int, part string) fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, part) {
			return false
		}
		w.WriteHeader(code)
		return true
	}
}

// hangingUp answers nothing.
func hangingUp(p *proxy) fault {
	return func(http.ResponseWriter, *http.Request) bool {
		p.server.CloseClientConnections()
		return true
	}
}

func TestAnOutageDeletesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		site  string
		fault func(*proxy) fault
		// reported is what the status says, if it can still be written.
		reported v1alpha1.Reason
	}{
		"upstream is down":            {"down", hangingUp, ""},
		"upstream answers 404":        {"all-404", func(*proxy) fault { return answering(http.StatusNotFound, "/") }, ""},
		"upstream answers 403":        {"all-403", func(*proxy) fault { return answering(http.StatusForbidden, "/") }, ""},
		"one kind is answered by 404": {"kind-404", func(*proxy) fault { return answering(http.StatusNotFound, "/api/v1") }, v1alpha1.ReasonPending},
		"one list is answered by 404": {"list-404", func(*proxy) fault { return answering(http.StatusNotFound, "/configmaps") }, v1alpha1.ReasonFailed},
		"one list is answered by 403": {"list-403", func(*proxy) fault { return answering(http.StatusForbidden, "/configmaps") }, v1alpha1.ReasonNotAllowed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, link := newSite(t, c.site, shop), newProxy(t, hub, "")
			s.user = link.reroute(s.user)
			s.configure(allConfigMaps)
			s.connect()
			for _, name := range []string{"kept", "running", "restarted"} {
				s.hub.create(s.configMap(name), ``)
			}
			s.awaitCounts(3, 0)

			// The second time the agent starts in the outage, and remembers nothing.
			for round, dropped := range []string{"running", "restarted"} {
				link.fail(c.fault(link))
				link.awaitRefusals(1)
				s.hub.remove(s.configMap(dropped))
				s.hub.create(s.configMap("after-"+dropped), ``)
				if round > 0 {
					s.agent().Kill()
					s.startAgent()
				}
				link.awaitRefusals(5)
				if c.reported != "" {
					s.awaitProblem("*", c.reported)
				}
				s.edge.get(s.configMap(dropped))

				link.mend()
				s.edge.await(s.configMap("after-" + dropped))
				s.edge.awaitGone(s.configMap(dropped))
				s.awaitCounts(3, 0)
			}
			_, onEdge := s.writes()
			assert.Len(t, deletes(onEdge), 2)
		})
	}
}

func TestAnAgentThatIsKilledInMidSyncCatchesUp(t *testing.T) {
	t.Parallel()
	const total, landed = 60, 20
	s := newSite(t, "killed", shop)
	s.configure(allConfigMaps)
	manifest, _ := s.register()
	s.edge.apply(manifest)
	s.edge.create(namespace(s.name), ``)
	for i := range total {
		require.NoError(t, hub.Client.Create(t.Context(), s.configMap(fmt.Sprint("item-", i)).with(t, ``)))
	}

	var creates atomic.Int64
	s.toEdge = newProxy(t, shop, "")
	s.toEdge.fail(func(w http.ResponseWriter, r *http.Request) bool {
		return r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/configmaps") && creates.Add(1) > landed && answering(http.StatusServiceUnavailable, "/")(w, r)
	})
	s.startAgent()
	var first corev1.ConfigMapList
	eventually(t, func(c *assert.CollectT) {
		require.NoError(c, shop.Client.List(t.Context(), &first, client.InNamespace(s.name), client.HasLabels{v1alpha1.LabelOutput}))
		assert.Len(c, first.Items, landed)
	})
	s.agent().Kill()

	dropped := s.configMap(first.Items[0].Name)
	s.hub.remove(dropped)
	s.toEdge.mend()
	s.startAgent()
	s.awaitCounts(total-1, 0)
	s.edge.awaitGone(dropped)
	for _, before := range first.Items[1:] {
		assert.Equal(t, before.ResourceVersion, s.edge.get(s.configMap(before.Name)).GetResourceVersion(), "%s was written again", before.Name)
	}
}
