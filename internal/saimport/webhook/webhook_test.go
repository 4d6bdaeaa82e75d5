package webhook

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOptions(t *testing.T) {
	t.Run("every bad flag is named", func(t *testing.T) {
		_, _, err := Options{Namespace: "A", Name: "a.b", Address: "9443"}.validate()
		for _, flag := range []string{"--namespace", "--name:", "--cert-dir", "--bind-address"} {
			assert.ErrorContains(t, err, flag)
		}
	})

	t.Run("the readiness check dials loopback when the server listens on all addresses", func(t *testing.T) {
		for host, want := range map[string]string{"": "127.0.0.1:1", "0.0.0.0": "127.0.0.1:1", "::": "127.0.0.1:1", "::1": "[::1]:1"} {
			assert.Equal(t, want, dialAddress(host, 1))
		}
	})
}
