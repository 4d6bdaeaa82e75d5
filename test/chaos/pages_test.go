package chaos

import (
	"encoding/json"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// expirePages makes every client list again, from servers that cannot stream lists and whose continue tokens have expired.
func expirePages(env *testEnv, first, second func()) {
	first()
	env.eachProxy(func(p *proxy) {
		p.expiredPages.Store(0)
		p.pagesExpire.Store(true)
		p.compactWatches()
	})
	second()
	env.await("a page to expire for the leader, and in each other cluster", func() bool {
		expired := func(p *proxy) bool { return p.expiredPages.Load() > 0 }
		return (expired(env.replicas[0].proxy) || expired(env.replicas[1].proxy)) && expired(env.clusters[east].proxy) && expired(env.clusters[west].proxy)
	})
	time.Sleep(faultDuration)
}

// isList reports whether a request is for a streamed list, or for a page of one.
func isList(req *http.Request) bool {
	return req.URL.Query().Has("sendInitialEvents") || req.URL.Query().Has("limit")
}

// serveExpiringList serves only the first page of a list. That page has one item, since a server may send fewer than the limit.
func (p *proxy) serveExpiringList(w http.ResponseWriter, req *http.Request) {
	switch query := req.URL.Query(); {
	case query.Has("sendInitialEvents"):
		refuse(w, req, http.StatusBadRequest, nil)
	case query.Has("continue"):
		p.expiredPages.Add(1)
		status := apierrors.NewResourceExpired("the provided continue parameter is too old").Status()
		status.APIVersion, status.Kind = "v1", "Status"
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusGone)
		_ = json.NewEncoder(w).Encode(status)
	default:
		query.Set("limit", "1")
		req.URL.RawQuery = query.Encode()
		p.forward.ServeHTTP(w, req)
	}
}
