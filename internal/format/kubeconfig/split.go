package kubeconfig

import (
	"bytes"
	"net"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/internal/format/manifest"
	"kubeferry.dev/kubeferry/internal/model/cluster"
)

// Crossplane can write a cluster's address, CA and credential under separate keys ("split keys") instead of as a
// kubeconfig. These two identify a cluster: a database has an endpoint too, but no clusterCA.
const (
	keyEndpoint  = "endpoint"
	keyClusterCA = "clusterCA"
)

func hasSplitKeys(secret *corev1.Secret) bool {
	_, hasCA := secret.Data[keyClusterCA]
	_, hasEndpoint := secret.Data[keyEndpoint]
	return hasCA && (hasEndpoint || secret.Type == typeCrossplane)
}

// findSplit builds an Entry from split keys. Its context is named after the cluster.
func findSplit(secret *corev1.Secret, q Query) ([]Entry, error) {
	for _, key := range []string{keyEndpoint, keyClusterCA} {
		if isBlank(secret.Data[key]) {
			return nil, keyOrigin(secret, key).pending()
		}
	}
	e := Entry{
		Key:        keyEndpoint,
		Context:    ClusterName(secret),
		CA:         normalizePEM(secret.Data[keyClusterCA]),
		Credential: splitCredential(secret),
		origin:     keyOrigin(secret, keyEndpoint),
	}
	if q.Contexts != nil && !q.Contexts(e.Context) {
		return nil, e.origin.noContextChosen([]string{e.Context})
	}
	return []Entry{e.WithServer(withPort(splitValue(secret, keyEndpoint), splitValue(secret, "port")))}, nil
}

func splitValue(secret *corev1.Secret, key string) string {
	return string(bytes.TrimSpace(manifest.Text(secret.Data[key])))
}

func splitCredential(secret *corev1.Secret) Credential {
	return Credential{
		Token:    splitValue(secret, "token"),
		Username: splitValue(secret, "username"),
		Password: splitValue(secret, "password"),
		Cert:     normalizePEM(secret.Data["clientCert"]),
		Key:      normalizePEM(secret.Data["clientKey"]),
	}
}

// withPort adds port to an endpoint that has none.
func withPort(endpoint, port string) string {
	endpoint = cluster.WithScheme(endpoint)
	u, err := url.Parse(endpoint)
	if err != nil || port == "" || u.Port() != "" || port == cluster.DefaultPort(u.Scheme) {
		return endpoint
	}
	u.Host = net.JoinHostPort(u.Hostname(), strings.TrimPrefix(port, ":"))
	return u.String()
}
