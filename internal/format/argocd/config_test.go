package argocd_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/cluster"
)

func TestFromKubeconfig(t *testing.T) {
	ca, cert, key := []byte("ca"), []byte("cert"), []byte("key")
	t.Run("every part is copied", func(t *testing.T) {
		endpoint, credential := argocd.FromKubeconfig(kubeconfig.Entry{
			Server: "https://s", TLSServerName: "s", ProxyURL: "http://p", CA: ca, Credential: kubeconfig.Credential{Username: "u", Password: "p", Cert: cert, Key: key},
		})
		assert.Equal(t, cluster.Endpoint{Server: "https://s", ServerName: "s", ProxyURL: "http://p", CA: ca}, endpoint)
		assert.Equal(t, cluster.Credential{Username: "u", Password: "p", Cert: cert, Key: key}, credential)
	})
	t.Run("insecure wins over a CA, and a token over a password", func(t *testing.T) {
		endpoint, credential := argocd.FromKubeconfig(kubeconfig.Entry{Insecure: true, CA: ca, Credential: kubeconfig.Credential{Token: "t", Username: "u", Password: "p"}})
		assert.Equal(t, cluster.Endpoint{Insecure: true}, endpoint)
		assert.Equal(t, cluster.Credential{Token: "t"}, credential)
	})
}

func TestKeepEquivalentConfig(t *testing.T) {
	const noTLS = `"tlsClientConfig":{"insecure":false}`
	for name, tc := range map[string]struct {
		encoded, existing string
		kept              bool
	}{
		"order, space and defaults do not count": {`{"bearerToken":"t",` + noTLS + `}`, `{ "tlsClientConfig": {"insecure": false, "caData": ""}, "bearerToken": "t", "other": 1 }`, true},
		"a missing default does not count":       {`{"bearerToken":"t",` + noTLS + `}`, `{"bearerToken":"t"}`, true},
		"empty lists do not count":               {`{` + noTLS + `,"execProviderConfig":{"command":"c"}}`, `{"execProviderConfig":{"command":"c","args":[],"env":{}}}`, true},
		"a token counts":                         {`{"bearerToken":"t",` + noTLS + `}`, `{"bearerToken":"u"}`, false},
		"a CA counts":                            {`{"tlsClientConfig":{"insecure":false,"caData":"YQ=="}}`, `{"tlsClientConfig":{"caData":"Yg=="}}`, false},
		"malformed is not empty":                 {`{` + noTLS + `}`, `{`, false},
	} {
		t.Run(name, func(t *testing.T) {
			data := map[string][]byte{"config": []byte(tc.encoded)}
			argocd.KeepEquivalentConfig(data, map[string][]byte{"config": []byte(tc.existing)})
			assert.Equal(t, map[bool]string{true: tc.existing, false: tc.encoded}[tc.kept], string(data["config"]))
		})
	}
}
