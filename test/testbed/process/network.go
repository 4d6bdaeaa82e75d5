package process

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// Ports come from below the range that kernels give to outgoing connections,
// so that one stays free while its server restarts.
const (
	firstPort = 20000
	portCount = 12000
)

const requestTimeout = time.Minute

// reservations holds a UDP socket for each TCP port that FreePort has returned. The socket acts as a lock: other test
// processes cannot bind it, and it is released when this process exits.
var reservations sync.Map

// Address returns the loopback address with the given port.
func Address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// FreePort returns a free TCP port on loopback. No other call, in any process,
// returns it while this process lives.
func FreePort() (port int, err error) {
	for range 100 {
		port = firstPort + rand.IntN(portCount)
		if err = Reserve(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("finding a free port: %w", err)
}

// Reserve is FreePort for a given port. It fails if the port is in use, or has been reserved.
func Reserve(port int) error {
	loopback := net.IPv4(127, 0, 0, 1)
	lock, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback, Port: port})
	if err != nil {
		return err
	}
	trial, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback, Port: port})
	if err != nil {
		_ = lock.Close()
		return err
	}
	reservations.Store(port, lock)
	return trial.Close()
}

// Probe says why a process is not ready yet, or returns nil.
type Probe func(context.Context) error

// Listening succeeds once address accepts a TCP connection.
func Listening(address string) Probe {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// Serving succeeds once url answers 200.
func Serving(client *http.Client, url string) Probe {
	return func(ctx context.Context) error {
		_, err := Get(ctx, client, url)
		return err
	}
}

// Get returns the body of url. Any status but 200 is an error.
func Get(ctx context.Context, client *http.Client, url string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
