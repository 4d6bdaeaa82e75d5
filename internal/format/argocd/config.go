package argocd

import (
	"bytes"
	"encoding/json"

	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
)

// Config is the JSON under a cluster Secret's key "config".
type Config struct {
	Username           string              `json:"username,omitempty"`
	Password           string              `json:"password,omitempty"`
	BearerToken        string              `json:"bearerToken,omitempty"`
	TLSClientConfig    TLSClientConfig     `json:"tlsClientConfig"`
	AWSAuthConfig      *AWSAuthConfig      `json:"awsAuthConfig,omitempty"`
	ExecProviderConfig *ExecProviderConfig `json:"execProviderConfig,omitempty"`
	DisableCompression bool                `json:"disableCompression,omitempty"`
	ProxyURL           string              `json:"proxyUrl,omitempty"`
}

// TLSClientConfig says whom to trust, and holds the client certificate. The data are PEM.
type TLSClientConfig struct {
	Insecure   bool   `json:"insecure"`
	ServerName string `json:"serverName,omitempty"`
	CertData   []byte `json:"certData,omitempty"`
	KeyData    []byte `json:"keyData,omitempty"`
	CAData     []byte `json:"caData,omitempty"`
}

// AWSAuthConfig makes Argo CD log in to EKS with its own AWS identity.
type AWSAuthConfig struct {
	ClusterName string `json:"clusterName,omitempty"`
	RoleARN     string `json:"roleARN,omitempty"`
	Profile     string `json:"profile,omitempty"`
}

// ExecProviderConfig is a program that Argo CD runs for a token.
type ExecProviderConfig struct {
	Command     string            `json:"command,omitempty"`
	Args        []string          `json:"args,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	APIVersion  string            `json:"apiVersion,omitempty"`
	InstallHint string            `json:"installHint,omitempty"`
}

// ConfigFor copies a vetted Entry. Of the pairs that client-go refuses, it
// keeps insecure over a CA, and a token over a password.
func ConfigFor(e kubeconfig.Entry) Config {
	config := Config{
		BearerToken: e.Credential.Token,
		ProxyURL:    e.ProxyURL,
		TLSClientConfig: TLSClientConfig{
			Insecure:   e.Insecure,
			ServerName: e.TLSServerName,
			CertData:   e.Credential.Cert,
			KeyData:    e.Credential.Key,
		},
	}
	if !e.Insecure {
		config.TLSClientConfig.CAData = e.CA
	}
	if e.Credential.Token == "" && e.Credential.Username != "" && e.Credential.Password != "" {
		config.Username, config.Password = e.Credential.Username, e.Credential.Password
	}
	return config
}

// SameConfig reports whether two configs mean the same to Argo CD, which writes
// one back in other bytes. A malformed config is the same as no other.
func SameConfig(a, b []byte) bool {
	first, ok := canonicalConfig(a)
	second, alsoOK := canonicalConfig(b)
	return ok && alsoOK && bytes.Equal(first, second)
}

func canonicalConfig(data []byte) ([]byte, bool) {
	config, ok := decodeConfig(data)
	canonical, err := json.Marshal(config)
	return canonical, ok && err == nil
}

// decodeConfig drops the parser's error, which may quote a secret.
func decodeConfig(data []byte) (Config, bool) {
	var config Config
	if len(data) > 0 && json.Unmarshal(data, &config) != nil {
		return Config{}, false
	}
	return config, true
}

func (c Config) fault() string {
	switch tls := c.TLSClientConfig; {
	case tls.Insecure && len(tls.CAData) > 0:
		return "it has a certificate authority and also skips verification; keep one"
	case c.BearerToken != "" && (c.Username != "" || c.Password != ""):
		return "it has both a token and a password; keep one"
	case (len(tls.CertData) == 0) != (len(tls.KeyData) == 0):
		return "it has only one of a client certificate and its key; give both"
	case c.AWSAuthConfig != nil && c.ExecProviderConfig != nil:
		return "it has both awsAuthConfig and execProviderConfig; keep one"
	case c.ExecProviderConfig != nil && (c.ExecProviderConfig.Command == "" || c.ExecProviderConfig.APIVersion == ""):
		return "its execProviderConfig lacks a command or an apiVersion; give both"
	case c.runsCloudAuth():
		if _, err := LoginOf(c); err != nil {
			return err.Error()
		}
	}
	return ""
}
