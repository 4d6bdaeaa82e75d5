package chaos

import (
	"net"
	"sync"
	"sync/atomic"
)

// switchboard is a listener that can break the connections which it has accepted.
type switchboard struct {
	net.Listener
	mu    sync.Mutex
	lines []*line
}

func (b *switchboard) Accept() (net.Conn, error) {
	conn, err := b.Listener.Accept()
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	l := &line{Conn: conn}
	b.lines = append(b.lines, l)
	return l, nil
}

// cut closes every connection, and returns how many were open.
func (b *switchboard) cut() (open int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, l := range b.lines {
		if l.Close() == nil {
			open++
		}
	}
	b.lines = nil
	return open
}

// freeze makes every connection lose all that is sent, pings too, as when a firewall has forgotten it.
func (b *switchboard) freeze() (frozen int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, l := range b.lines {
		if !l.frozen.Swap(true) {
			frozen++
		}
	}
	return frozen
}

type line struct {
	net.Conn
	frozen atomic.Bool
}

func (l *line) Read(data []byte) (int, error) {
	for {
		n, err := l.Conn.Read(data)
		if !l.frozen.Load() {
			return n, err
		}
		if err != nil {
			return 0, err
		}
	}
}

func (l *line) Write(data []byte) (int, error) {
	if l.frozen.Load() {
		return len(data), nil
	}
	return l.Conn.Write(data)
}
