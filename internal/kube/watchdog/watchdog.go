// Package watchdog ends the requests on which a server has gone silent.
//
// HTTP/2 pings find a dead connection, but not a stream that a proxy keeps open and no longer
// feeds. The watchdog sits in the transport, so it covers every watch, whoever opens it.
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

// MinTimeout is the least that is of use. A reflector takes a shorter watch for a failure, and lists again.
const MinTimeout = time.Second

// Configure returns a copy of config whose clients go through Wrap.
func Configure(config *rest.Config, timeout time.Duration) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return Wrap(next, timeout) })
	return config
}

// Wrap bounds the silence on every request that has no deadline of its own. Zero means DefaultTimeout.
//
// A silent watch ends as if the server had closed it, so its reader resumes from the last version
// that it saw, with no list and no error. A request that gets no answer at all fails, and its
// connection is closed, so that the next one does not go the same way.
func Wrap(next http.RoundTripper, timeout time.Duration) http.RoundTripper {
	return &transport{next: next, timeout: cmp.Or(timeout, DefaultTimeout)}
}

type transport struct {
	next    http.RoundTripper
	timeout time.Duration
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if _, bounded := req.Context().Deadline(); bounded {
		return t.next.RoundTrip(req)
	}
	var conn atomic.Pointer[net.Conn]
	ctx, cancel := context.WithCancel(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { conn.Store(&info.Conn) },
	}))
	alarm := time.AfterFunc(t.timeout, cancel)
	reply, err := t.next.RoundTrip(req.WithContext(ctx))
	rang := !alarm.Stop()
	if err == nil && !rang {
		reply.Body = &body{ReadCloser: reply.Body, transport: t, alarm: alarm, cancel: cancel, watch: req.URL.Query().Get("watch") == "true"}
		return reply, nil
	}
	cancel()
	if !rang {
		return nil, err
	}
	if err == nil {
		_ = reply.Body.Close()
	}
	if stuck := conn.Load(); stuck != nil {
		_ = (*stuck).Close()
	}
	return nil, t.silence()
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

// silence is no net.Error: client-go would turn a timeout into an empty watch, and so hide it.
func (t *transport) silence() error {
	return fmt.Errorf("the server has said nothing for %s; check the network and the proxies in between", t.timeout)
}

type body struct {
	io.ReadCloser
	transport *transport
	alarm     *time.Timer
	cancel    context.CancelFunc
	watch     bool
	silent    bool
}

// Read runs the alarm only while it waits, so that a slow reader is not taken for a silent server.
func (b *body) Read(p []byte) (int, error) {
	b.alarm.Reset(b.transport.timeout)
	n, err := b.ReadCloser.Read(p)
	b.silent = !b.alarm.Stop() || b.silent
	switch {
	case err == nil || !b.silent:
		return n, err
	case b.watch:
		return n, io.EOF
	}
	return n, b.transport.silence()
}

func (b *body) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
