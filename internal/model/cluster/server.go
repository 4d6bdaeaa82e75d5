package cluster

import (
	"net"
	"net/netip"
	"net/url"
	"path"
	"strings"
)

// CanonicalServer returns a form of server that is equal for all spellings of one address. It ignores the host's case,
// a default port, userinfo, the query and a trailing slash. It keeps the path, because Rancher's clusters differ only there.
func CanonicalServer(server string) string {
	u, err := url.Parse(WithScheme(server))
	if err != nil || u.Host == "" {
		return strings.TrimRight(strings.TrimSpace(server), "/")
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	if addr, err := netip.ParseAddr(host); err == nil {
		host = addr.Unmap().String()
	}
	port := strings.TrimLeft(u.Port(), "0")
	if port == DefaultPort(u.Scheme) {
		port = ""
	}
	canonical := url.URL{
		Scheme: u.Scheme,
		Host:   strings.TrimSuffix(net.JoinHostPort(host, port), ":"),
		Path:   strings.TrimSuffix(path.Clean("/"+u.Path), "/"),
	}
	return canonical.String()
}

// SameServer reports whether a and b are spellings of one address.
func SameServer(a, b string) bool {
	return a == b || CanonicalServer(a) == CanonicalServer(b)
}

// Destination is CanonicalServer with the query kept. Argo CD sends no query to a cluster, but it does tell cluster
// Secrets apart by it, so users add one to register the same cluster several times with different credentials.
func Destination(server string) string {
	if query := Query(server); query != "" {
		return CanonicalServer(server) + "?" + query
	}
	return CanonicalServer(server)
}

// Query returns what follows the "?" in server.
func Query(server string) string {
	_, query, _ := strings.Cut(strings.TrimRight(server, "/ "), "?")
	return query
}

// WithScheme turns a bare host or IP address into an https:// URL.
func WithScheme(server string) string {
	server = strings.TrimSpace(server)
	if addr, err := netip.ParseAddr(server); err == nil && addr.Is6() {
		server = "[" + server + "]"
	}
	if !strings.Contains(server, "://") {
		return "https://" + server
	}
	return server
}

// DefaultPort returns the port of http or https, and "" for any other scheme.
func DefaultPort(scheme string) string {
	return map[string]string{"https": "443", "http": "80"}[scheme]
}
