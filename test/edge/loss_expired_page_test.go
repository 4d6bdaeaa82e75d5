package edge

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestExpiredPageDeletesNothing(t *testing.T) {
	t.Parallel()
	const total = 120 // A page has 100.
	env, hubProxy := newEnv(t, "pages", sharedEdge), newProxy(t, hub, "")
	env.userKubeconfig = hubProxy.kubeconfigThroughProxy(env.userKubeconfig)
	env.setSpec(allConfigMaps)
	env.connect()
	for i := range total {
		require.NoError(t, hub.Client.Create(t.Context(), env.configMap(fmt.Sprint("item-", i)).object(t, ``)))
	}
	env.awaitCounts(total, 0)
	env.agent().Kill()

	var expired atomic.Bool
	hubProxy.fail(func(w http.ResponseWriter, r *http.Request) bool {
		switch query := r.URL.Query(); {
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusBadRequest)
		case query.Has("continue"):
			expired.Store(true)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusGone)
			_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}`)
		default:
			return false
		}
		return true
	})
	env.startAgent()
	eventually(t, func(c *assert.CollectT) { assert.True(c, expired.Load()) })
	env.awaitHeartbeats(3)
	_, onEdge := env.writes()
	require.Empty(t, deletes(onEdge))
	env.awaitCounts(total, 0)
}
