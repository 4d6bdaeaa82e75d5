package argocd_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
)

func TestConfigFor(t *testing.T) {
	ca, cert, key := []byte("ca"), []byte("cert"), []byte("key")
	t.Run("every part is copied", func(t *testing.T) {
		assert.Equal(t,
			argocd.Config{Username: "u", Password: "p", ProxyURL: "http://p", TLSClientConfig: argocd.TLSClientConfig{ServerName: "s", CAData: ca, CertData: cert, KeyData: key}},
			argocd.ConfigFor(kubeconfig.Entry{TLSServerName: "s", ProxyURL: "http://p", CA: ca, Credential: kubeconfig.Credential{Username: "u", Password: "p", Cert: cert, Key: key}}))
	})
	t.Run("insecure drops the CA, and a token the password", func(t *testing.T) {
		assert.Equal(t,
			argocd.Config{BearerToken: "t", TLSClientConfig: argocd.TLSClientConfig{Insecure: true}},
			argocd.ConfigFor(kubeconfig.Entry{Insecure: true, CA: ca, Credential: kubeconfig.Credential{Token: "t", Username: "u", Password: "p"}}))
	})
}

func TestSameConfig(t *testing.T) {
	for name, tc := range map[string]struct {
		a, b string
		same bool
	}{
		"order, space and defaults do not count": {`{"bearerToken":"t"}`, `{ "tlsClientConfig": {"insecure": false, "caData": ""}, "bearerToken": "t", "other": 1 }`, true},
		"empty lists do not count":               {`{"execProviderConfig":{"command":"c","args":[],"env":{}}}`, `{"execProviderConfig":{"command":"c"}}`, true},
		"a token counts":                         {`{"bearerToken":"t"}`, `{"bearerToken":"u"}`, false},
		"a CA counts":                            {`{"tlsClientConfig":{"caData":"YQ=="}}`, `{"tlsClientConfig":{"caData":"Yg=="}}`, false},
		"malformed is not empty":                 {`{`, `{}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, tc.same, argocd.SameConfig([]byte(tc.a), []byte(tc.b)))
			assert.Equal(t, tc.same, argocd.SameConfig([]byte(tc.b), []byte(tc.a)))
		})
	}
}
