// Package watchdog ends requests on which the server has stopped sending data, and watches that are ahead of a restored server.
//
// HTTP/2 pings detect a dead connection, but not a stream that a proxy keeps open without forwarding data. The watchdog
// wraps the HTTP transport, so it covers every watch.
package watchdog

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// DefaultTimeout is three missed bookmarks: an API server sends one on each watch every minute.
const DefaultTimeout = 3 * time.Minute

// MinTimeout is the smallest useful timeout. client-go's reflector treats a shorter watch as failed, and lists again.
const MinTimeout = time.Second

// Configure returns a copy of config whose clients go through Wrap.
func Configure(config *rest.Config, timeout time.Duration) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return Wrap(next, timeout) })
	return config
}

// Wrap ends any request without a deadline that receives no data for timeout. Zero means DefaultTimeout.
//
// A watch that times out ends as if the server had closed it, so the caller resumes from its last resourceVersion
// without an error or a new list. A request that gets no response headers fails, and its connection is closed so that
// the next request does not reuse it. A watch that resumes at a version which the server has not reached gets 410 Gone.
func Wrap(next http.RoundTripper, timeout time.Duration) http.RoundTripper {
	return &transport{next: next, timeout: cmp.Or(timeout, DefaultTimeout)}
}

type transport struct {
	next    http.RoundTripper
	timeout time.Duration
	// interrupted is when a watch last failed, was cut off, or missed its bookmarks.
	interrupted atomic.Pointer[time.Time]
}

func (t *transport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	if !isWatch(req) {
		return t.send(req)
	}
	if t.needsCheck(req) {
		resp, err = t.checkVersion(req)
	}
	if resp == nil && err == nil {
		resp, err = t.send(req)
	}
	failed := err != nil && req.Context().Err() == nil
	throttled := err == nil && resp.StatusCode == http.StatusTooManyRequests
	if failed || throttled {
		t.recordInterruption() // A reflector may now resume from the same resource version, without listing again.
	}
	return resp, err
}

// send makes a request, and ends it if no data arrives for the timeout. A request with its own deadline is passed through.
func (t *transport) send(req *http.Request) (*http.Response, error) {
	if _, hasDeadline := req.Context().Deadline(); hasDeadline {
		return t.next.RoundTrip(req)
	}
	end := plannedEnd(req)
	var conn atomic.Pointer[net.Conn]
	ctx, cancel := context.WithCancel(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { conn.Store(&info.Conn) },
	}))
	timer := time.AfterFunc(t.timeout, cancel)
	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	timedOut := !timer.Stop()
	if err == nil && !timedOut {
		resp.Body = &body{ReadCloser: resp.Body, transport: t, timer: timer, cancel: cancel, request: req, plannedEnd: end}
		return resp, nil
	}
	cancel()
	if !timedOut {
		return nil, err
	}
	if err == nil {
		_ = resp.Body.Close()
	}
	if stuck := conn.Load(); stuck != nil {
		_ = (*stuck).Close()
	}
	return nil, t.timeoutError()
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

// timeoutError is deliberately not a net.Error. client-go turns such a timeout into an empty watch, which would hide
// it.
func (t *transport) timeoutError() error {
	return fmt.Errorf("the server has sent no data for %s; check the network and the proxies in between", t.timeout)
}

type body struct {
	io.ReadCloser
	transport  *transport
	timer      *time.Timer
	cancel     context.CancelFunc
	request    *http.Request
	plannedEnd time.Time
	timedOut   bool
	closed     atomic.Bool
}

// Read runs the timer only while it waits for data, so that a slow reader does not cause a timeout.
func (b *body) Read(p []byte) (int, error) {
	b.timer.Reset(b.transport.timeout)
	n, err := b.ReadCloser.Read(p)
	b.timedOut = !b.timer.Stop() || b.timedOut
	if err != nil && b.wasInterrupted() {
		b.transport.recordInterruption()
	}
	switch {
	case err == nil || !b.timedOut:
		return n, err
	case isWatch(b.request):
		return n, io.EOF
	}
	return n, b.transport.timeoutError()
}

// wasInterrupted reports whether the body is that of a watch, and has ended in a way that a healthy one does not.
func (b *body) wasInterrupted() bool {
	switch {
	case !isWatch(b.request), b.closed.Load(), b.request.Context().Err() != nil:
		return false
	case b.timedOut:
		return b.transport.timeout > bookmarkInterval // With a shorter timeout, a healthy watch times out between bookmarks too.
	}
	return time.Now().Before(b.plannedEnd)
}

func (b *body) Close() error {
	b.closed.Store(true)
	defer b.cancel()
	return b.ReadCloser.Close()
}
