package chaos

import (
	"net"
	"sync"
	"sync/atomic"
)

// faultyListener is a listener that can close or freeze the connections that it has accepted.
type faultyListener struct {
	net.Listener
	mu    sync.Mutex
	conns []*freezableConn
}

func (l *faultyListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &freezableConn{Conn: conn}
	l.conns = append(l.conns, c)
	return c, nil
}

// cut closes every connection, and returns how many were open.
func (l *faultyListener) cut() (open int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.conns {
		if c.Close() == nil {
			open++
		}
	}
	l.conns = nil
	return open
}

// freeze makes every connection silently drop all traffic, including pings, as a firewall that has lost its state does.
func (l *faultyListener) freeze() (frozen int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.conns {
		if !c.frozen.Swap(true) {
			frozen++
		}
	}
	return frozen
}

// freezableConn discards what it reads and writes once it is frozen.
type freezableConn struct {
	net.Conn
	frozen atomic.Bool
}

func (c *freezableConn) Read(data []byte) (int, error) {
	for {
		n, err := c.Conn.Read(data)
		if !c.frozen.Load() {
			return n, err
		}
		if err != nil {
			return 0, err
		}
	}
}

func (c *freezableConn) Write(data []byte) (int, error) {
	if c.frozen.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}
