package watchdog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// After etcd is restored from a backup, an API server accepts a watch from a resource version that it has not reached
// yet, and sends nothing. A restore interrupts the open watches, so only those that resume after an interruption are checked.
const (
	// checkFor is how long after an interruption resumed watches are checked. It is longer than a reflector's backoff.
	checkFor = time.Minute
	// bookmarkInterval is how long a healthy watch can be silent.
	bookmarkInterval = time.Minute
	// maxListBytes bounds the answer to a check, which has one item.
	maxListBytes = 4 << 20
)

func isWatch(req *http.Request) bool { return req.URL.Query().Get("watch") == "true" }

// plannedEnd returns the earliest time at which a server ends a watch in the normal way.
func plannedEnd(req *http.Request) time.Time {
	seconds, _ := strconv.Atoi(req.URL.Query().Get("timeoutSeconds")) // Without the parameter, any end is normal.
	return time.Now().Add(time.Duration(seconds-1) * time.Second)
}

func (t *transport) recordInterruption() { t.interrupted.Store(new(time.Now())) }

// needsCheck reports whether req resumes a watch soon after an interruption.
func (t *transport) needsCheck(req *http.Request) bool {
	query, at := req.URL.Query(), t.interrupted.Load()
	return at != nil && time.Since(*at) < checkFor && query.Get("resourceVersion") != "" && !query.Has("sendInitialEvents")
}

// checkVersion asks the server for its current resource version before a watch resumes. It returns nil, nil if the watch may be sent.
// Otherwise the caller returns its result in place of the watch's response. If the server's
// version is older than the watch's, that is a 410 Gone, which makes a reflector list again.
func (t *transport) checkVersion(watch *http.Request) (*http.Response, error) {
	// The list keeps the watch's selectors, so that it needs no wider permission and sends no other object.
	list, query := watch.Clone(watch.Context()), watch.URL.Query()
	resumeAt := query.Get("resourceVersion")
	for _, key := range []string{"watch", "resourceVersion", "resourceVersionMatch", "allowWatchBookmarks", "timeoutSeconds", "timeout"} {
		query.Del(key)
	}
	query.Set("limit", "1")
	list.URL.RawQuery = query.Encode()
	list.Header.Set("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json")
	resp, err := t.send(list)
	if err != nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	defer resp.Body.Close()
	var page metav1.PartialObjectMetadataList
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxListBytes)).Decode(&page); err != nil {
		return nil, fmt.Errorf("read the server's resource version: %w", err)
	}
	if order, err := resourceversion.CompareResourceVersion(page.ResourceVersion, resumeAt); err == nil && order < 0 {
		return gone(watch, fmt.Sprintf("the server has gone back from resource version %s to %s", resumeAt, page.ResourceVersion))
	}
	return nil, nil
}

func gone(req *http.Request, message string) (*http.Response, error) {
	status := apierrors.NewResourceExpired(message).ErrStatus
	status.APIVersion, status.Kind = "v1", "Status"
	content, err := json.Marshal(status)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: http.StatusGone, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(content)), Request: req,
	}, nil
}
