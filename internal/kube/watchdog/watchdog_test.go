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

// drip is a server that sends one byte after each of its pauses, and then nothing.
type drip []time.Duration

func (d drip) RoundTrip(req *http.Request) (*http.Response, error) {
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

// get reads a reply to its end, after dawdling.
func get(ctx context.Context, through http.RoundTripper, url string, dawdle time.Duration) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	reply, err := through.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	time.Sleep(dawdle)
	content, err := io.ReadAll(reply.Body)
	return string(content), err
}

func TestSilence(t *testing.T) {
	const list, watch = "https://127.0.0.1/api/v1/secrets", "https://127.0.0.1/api/v1/secrets?watch=true"
	for name, c := range map[string]struct {
		url              string
		server           drip
		dawdle, deadline time.Duration
		lasts            time.Duration
		fails            string
	}{
		"a silent watch ends without an error": {url: watch, lasts: 3 * time.Minute},
		"each word starts the wait anew":       {url: watch, server: drip{2 * time.Minute, 2 * time.Minute}, lasts: 7 * time.Minute},
		"a slow reader is not a silent server": {url: watch, server: drip{0, 0}, dawdle: time.Hour, lasts: 63 * time.Minute},
		"half a list is an error":              {url: list, server: drip{0}, lasts: 3 * time.Minute, fails: "said nothing for 3m0s"},
		"a request keeps its own deadline":     {url: list, deadline: time.Hour, lasts: time.Hour, fails: "deadline exceeded"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, start := t.Context(), time.Now()
				if c.deadline > 0 {
					bounded, cancel := context.WithTimeout(ctx, c.deadline)
					defer cancel()
					ctx = bounded
				}
				content, err := get(ctx, watchdog.Wrap(c.server, 0), c.url, c.dawdle)
				assert.Equal(t, strings.Repeat(".", len(c.server)), content)
				assert.Equal(t, c.lasts, time.Since(start))
				if c.fails == "" {
					assert.NoError(t, err)
				} else {
					assert.ErrorContains(t, err, c.fails)
				}
			})
		})
	}
}

func TestAnUnansweredWatchCostsItsConnection(t *testing.T) {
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
	require.ErrorContains(t, err, "said nothing for 1s")
	assert.False(t, utilnet.IsTimeout(err) || utilnet.IsProbableEOF(err), "client-go would hide this error")
	select {
	case <-closed:
	case <-time.After(time.Minute):
		assert.Fail(t, "the connection is still open")
	}
}
