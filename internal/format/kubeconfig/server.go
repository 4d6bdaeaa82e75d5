package kubeconfig

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kubeferry.dev/kubeferry/internal/model/cluster"
)

const (
	// bareScheme is what Crossplane writes until a cluster has an address.
	bareScheme      = "https://"
	maxServerLength = 2048
)

// hostName accepts only ASCII. Go's HTTP client maps some other characters to ASCII, which would let a host name get
// past the check for the in-cluster address.
var hostName = regexp.MustCompile(`^[-_a-zA-Z0-9]+(\.[-_a-zA-Z0-9]+)*\.?$`)

// serverError records what was wrong with an address before it was made safe to print. It applies only while
// Entry.Server still equals server.
type serverError struct {
	server string
	err    error
}

// WithServer returns a copy of e with the given address, normalized. If it is invalid, ValidateEndpoint returns the error.
func (e Entry) WithServer(server string) Entry {
	e.Server, e.serverErr = "", serverError{}
	u, ok := parseServer(cluster.WithScheme(server))
	switch {
	case strings.TrimSpace(server) == bareScheme:
		e.serverErr.err = e.origin.pending()
	case strings.TrimSpace(server) == "":
		e.serverErr.err = e.origin.invalid("context %s has no server; fix the kubeconfig, or set spec.cluster.server", quote(e.Context))
	case !ok:
		e.serverErr.err = e.malformedServerError()
	default:
		e.Server = u.Scheme + "://" + strings.ReplaceAll(u.Host, "%", "%25") + strings.TrimRight(u.EscapedPath(), "/") + publicQuery(u.RawQuery)
		if u.User != nil {
			e.serverErr = serverError{e.Server, e.userinfoError()}
		}
	}
	return e
}

// credentialParameter matches the name of a query parameter that probably holds a credential.
var credentialParameter = regexp.MustCompile(`(?i)token|secret|passw|credential|signature|^(auth|authorization|sig|jwt|key|api[-_]?key)$`)

// publicQuery returns a query with its "?", or "". It leaves out credentials, because Argo CD and the status show a server to everyone.
func publicQuery(raw string) string {
	parameters := slices.DeleteFunc(strings.Split(strings.TrimRight(raw, "/"), "&"), func(parameter string) bool {
		name, _, _ := strings.Cut(parameter, "=")
		return parameter == "" || credentialParameter.MatchString(name)
	})
	if len(parameters) == 0 {
		return ""
	}
	return "?" + strings.Join(parameters, "&")
}

func (e Entry) validateServer() (*url.URL, error) {
	if e.serverErr.err != nil && e.serverErr.server == e.Server {
		return nil, e.serverErr.err
	}
	u, ok := parseServer(e.Server)
	switch {
	case !ok:
		return nil, e.malformedServerError()
	case u.User != nil:
		return nil, e.userinfoError()
	case inCluster(u.Hostname()):
		return nil, e.origin.unsafe("the server of context %s is the in-cluster address, where Argo CD would deploy to its own cluster "+
			"with its own account; set spec.cluster.server to an address that reaches the cluster from outside", quote(e.Context))
	case strings.Contains(e.Server, "#"):
		return nil, e.malformedServerError()
	}
	return u, nil
}

func (e Entry) malformedServerError() error {
	return e.origin.invalid("the server of context %s is not of the form https://host[:port][/path]; fix it, or set spec.cluster.server", quote(e.Context))
}

func (e Entry) userinfoError() error {
	return e.origin.unsafe("the server of context %s has a user or password in its URL, where Argo CD would show it; move it to the kubeconfig's user", quote(e.Context))
}

func parseServer(server string) (*url.URL, bool) {
	u, err := url.Parse(server)
	if err != nil || len(server) > maxServerLength || cluster.DefaultPort(u.Scheme) == "" || !validHost(u) {
		return nil, false
	}
	// If a password contains /, ? or #, the rest of it is parsed as the path, query or fragment, and would be printed.
	return u, !strings.Contains(u.Path+u.RawQuery+u.Fragment, "@")
}

func validHost(u *url.URL) bool {
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) || strings.HasSuffix(u.Host, ":") {
		return false
	}
	if strings.HasPrefix(u.Host, "[") {
		addr, err := netip.ParseAddr(u.Hostname())
		return err == nil && (addr.Zone() == "" || hostName.MatchString(addr.Zone()))
	}
	return hostName.MatchString(u.Hostname())
}

func validProxy(proxy string) bool {
	u, err := url.Parse(proxy)
	return err == nil && slices.Contains([]string{"http", "https", "socks5"}, u.Scheme) && validHost(u)
}

// inCluster reports whether a pod would resolve host to its own cluster's API server.
func inCluster(host string) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".") + "."
	return host == "kubernetes." || host == "kubernetes.default." || strings.HasPrefix(host, "kubernetes.default.svc.")
}

// IsInCluster reports whether server is the address by which a pod reaches its own cluster.
func IsInCluster(server string) bool {
	u, err := url.Parse(cluster.WithScheme(server))
	return err == nil && inCluster(u.Hostname())
}
