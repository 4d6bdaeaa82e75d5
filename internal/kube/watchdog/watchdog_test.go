package watchdog_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"kubeferry.dev/kubeferry/internal/kube/watchdog"
)

// slowServer is a server that sends one byte after each of its pauses, and then nothing.
type slowServer []time.Duration

func (d slowServer) RoundTrip(req *http.Request) (*http.Response, error) {
	out, in := io.Pipe()
	context.AfterFunc(req.Context(), func() { in.CloseWithError(req.Context().Err()) })
	go func() {
		for _, pause := range d {
			time.Sleep(pause)
			_, _ = io.WriteString(in, ".")
		}
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: out}, nil
}

// get sends a request, waits for readDelay, and then reads the whole response.
func get(ctx context.Context, transport http.RoundTripper, url string, readDelay time.Duration) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	time.Sleep(readDelay)
	content, err := io.ReadAll(resp.Body)
	return string(content), err
}

func TestTimeout(t *testing.T) {
	const list, watch = "https://127.0.0.1/api/v1/secrets", "https://127.0.0.1/api/v1/secrets?watch=true"
	for name, c := range map[string]struct {
		url                 string
		server              slowServer
		readDelay, deadline time.Duration
		wantDuration        time.Duration
		wantErr             string
	}{
		"a silent watch ends without an error":   {url: watch, wantDuration: 3 * time.Minute},
		"each byte restarts the timeout":         {url: watch, server: slowServer{2 * time.Minute, 2 * time.Minute}, wantDuration: 7 * time.Minute},
		"a slow reader does not cause a timeout": {url: watch, server: slowServer{0, 0}, readDelay: time.Hour, wantDuration: 63 * time.Minute},
		"an incomplete list is an error":         {url: list, server: slowServer{0}, wantDuration: 3 * time.Minute, wantErr: "sent no data for 3m0s"},
		"a request keeps its own deadline":       {url: list, deadline: time.Hour, wantDuration: time.Hour, wantErr: "deadline exceeded"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, start := t.Context(), time.Now()
				if c.deadline > 0 {
					bounded, cancel := context.WithTimeout(ctx, c.deadline)
					defer cancel()
					ctx = bounded
				}
				content, err := get(ctx, watchdog.Wrap(c.server, 0), c.url, c.readDelay)
				assert.Equal(t, strings.Repeat(".", len(c.server)), content)
				assert.Equal(t, c.wantDuration, time.Since(start))
				if c.wantErr == "" {
					assert.NoError(t, err)
				} else {
					assert.ErrorContains(t, err, c.wantErr)
				}
			})
		})
	}
}

func TestAWatchWithNoResponseClosesItsConnection(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		if req.URL.Query().Has("watch") {
			<-req.Context().Done()
		}
	}))
	closed := make(chan struct{}, 1)
	server.EnableHTTP2 = true
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			closed <- struct{}{}
		}
	}
	server.StartTLS()
	defer server.Close()
	_, err := get(t.Context(), server.Client().Transport, server.URL, 0)
	require.NoError(t, err)

	_, err = get(t.Context(), watchdog.Wrap(server.Client().Transport, watchdog.MinTimeout), server.URL+"?watch=true", 0)
	require.ErrorContains(t, err, "sent no data for 1s")
	assert.False(t, utilnet.IsTimeout(err) || utilnet.IsProbableEOF(err), "client-go would hide this error")
	select {
	case <-closed:
	case <-time.After(time.Minute):
		assert.Fail(t, "the connection is still open")
	}
}
