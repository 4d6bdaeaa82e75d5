package argocd

import (
	"bytes"
	"encoding/json"

	"kubeferry.dev/kubeferry/internal/model/cluster"
)

// config is the JSON under a cluster Secret's key "config".
type config struct {
	Username           string      `json:"username,omitempty"`
	Password           string      `json:"password,omitempty"`
	BearerToken        string      `json:"bearerToken,omitempty"`
	TLS                tlsConfig   `json:"tlsClientConfig"`
	AWS                *awsConfig  `json:"awsAuthConfig,omitempty"`
	Exec               *execConfig `json:"execProviderConfig,omitempty"`
	DisableCompression bool        `json:"disableCompression,omitempty"`
	ProxyURL           string      `json:"proxyUrl,omitempty"`
}

type tlsConfig struct {
	Insecure   bool   `json:"insecure"`
	ServerName string `json:"serverName,omitempty"`
	CertData   []byte `json:"certData,omitempty"`
	KeyData    []byte `json:"keyData,omitempty"`
	CAData     []byte `json:"caData,omitempty"`
}

type awsConfig struct {
	ClusterName string `json:"clusterName,omitempty"`
	RoleARN     string `json:"roleARN,omitempty"`
	Profile     string `json:"profile,omitempty"`
}

type execConfig struct {
	Command     string            `json:"command,omitempty"`
	Args        []string          `json:"args,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	APIVersion  string            `json:"apiVersion,omitempty"`
	InstallHint string            `json:"installHint,omitempty"`
}

func encodeConfig(e cluster.Endpoint, c cluster.Credential) []byte {
	data, _ := json.Marshal(config{ //nolint:errchkjson // Strings, bytes and booleans always marshal.
		Username: c.Username, Password: c.Password, BearerToken: c.Token, AWS: (*awsConfig)(c.AWS), Exec: (*execConfig)(c.Exec),
		TLS:                tlsConfig{Insecure: e.Insecure, ServerName: e.ServerName, CertData: c.Cert, KeyData: c.Key, CAData: e.CA},
		DisableCompression: e.DisableCompression, ProxyURL: e.ProxyURL,
	})
	return data
}

// decodeConfig does not return the parser's error, which may quote a secret.
func decodeConfig(data []byte) (e cluster.Endpoint, credential cluster.Credential, ok bool) {
	var c config
	if len(data) > 0 && json.Unmarshal(data, &c) != nil {
		return e, credential, false
	}
	e = cluster.Endpoint{CA: c.TLS.CAData, ServerName: c.TLS.ServerName, Insecure: c.TLS.Insecure, ProxyURL: c.ProxyURL, DisableCompression: c.DisableCompression}
	return e, cluster.Credential{
		Token: c.BearerToken, Username: c.Username, Password: c.Password, Cert: c.TLS.CertData, Key: c.TLS.KeyData,
		AWS: (*cluster.AWSAuth)(c.AWS), Exec: (*cluster.ExecPlugin)(c.Exec),
	}, true
}

// KeepEquivalentConfig gives data, a result of Encode, the bytes of the existing config if both mean the same.
// Argo CD writes a config back in its own formatting, and that must not cause another update.
func KeepEquivalentConfig(data, existing map[string][]byte) {
	if e, c, ok := decodeConfig(existing[keyConfig]); ok && bytes.Equal(encodeConfig(e, c), data[keyConfig]) {
		data[keyConfig] = existing[keyConfig]
	}
}
