package e2e

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/testbed/process"
)

// connectionCounter counts the connections to any number of listeners on loopback.
type connectionCounter struct {
	mu     sync.Mutex
	counts connectionCounts
}

type connectionCounts struct{ accepted, open, peak int }

func (b *connectionCounter) connections() connectionCounts {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.counts
}

// listen serves connections until the test ends, and returns its URL. A connection is open until serve returns.
func (b *connectionCounter) listen(t *testing.T, serve func(net.Conn)) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", process.Address(0))
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go b.handle(t.Context(), conn, serve)
		}
	}()
	return "https://" + listener.Addr().String()
}

func (b *connectionCounter) handle(ctx context.Context, conn net.Conn, serve func(net.Conn)) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	b.mu.Lock()
	b.counts.accepted++
	b.counts.open++
	b.counts.peak = max(b.counts.peak, b.counts.open)
	b.mu.Unlock()

	serve(conn)

	b.mu.Lock()
	b.counts.open--
	b.mu.Unlock()
}

// neverAnswer returns when the client hangs up.
func neverAnswer(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

// relayTo passes bytes both ways until the client hangs up.
func relayTo(ctx context.Context, address string) func(net.Conn) {
	return func(conn net.Conn) {
		server, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(conn, server) }()
		_, _ = io.Copy(server, conn)
	}
}
