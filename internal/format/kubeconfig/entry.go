package kubeconfig

import (
	"slices"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// Entry is one context of a kubeconfig: a cluster and its credential. Validate both before connecting with it.
type Entry struct {
	// Key is the data key that it came from.
	Key string
	// Context is the context's name, and Namespace its default namespace.
	Context, Namespace string
	// Server has no userinfo, query or trailing slash, and is safe to print. Use WithServer to change it.
	Server        string
	TLSServerName string
	// ProxyURL may hold a password.
	ProxyURL string
	Insecure bool
	// CA is PEM. If it is empty, the system's roots are trusted.
	CA         []byte
	Credential Credential
	// Cloud is set if the user logs in through a cloud provider's credential plugin.
	Cloud *CloudLogin

	origin        origin
	cluster, user string
	// interactive is true if Cloud is a login for a person, whose client ID a workload cannot use.
	interactive bool
	// The errors below are found while parsing, and returned by validation.
	serverErr     serverError
	endpointErr   error
	credentialErr error
	// identityErr is an error about the user that remains even if the credential is replaced.
	identityErr error
}

// ValidateEndpoint refuses a malformed address and the in-cluster address. It also refuses a connection that could be
// intercepted, unless allow permits it.
func (e Entry) ValidateEndpoint(allow []v1alpha1.Allowance) error {
	if e.endpointErr != nil {
		return e.endpointErr
	}
	server, err := e.validateServer()
	if err != nil {
		return err
	}
	for _, risk := range []struct {
		present   bool
		allowance v1alpha1.Allowance
		what      string
	}{
		{server.Scheme == "http", v1alpha1.AllowPlainHTTP, "uses http:// and not https://"},
		{e.Insecure, v1alpha1.AllowInsecureTLS, "sets insecure-skip-tls-verify"},
		{e.ProxyURL != "", v1alpha1.AllowProxy, "sets proxy-url"},
	} {
		if risk.present && !slices.Contains(allow, risk.allowance) {
			return e.origin.unsafe("context %s %s, so its connection could be intercepted; fix the kubeconfig, or add %s to spec.allow",
				quote(e.Context), risk.what, risk.allowance)
		}
	}
	switch {
	case e.ProxyURL != "" && !validProxy(e.ProxyURL):
		return e.origin.invalid("the proxy-url of context %s is malformed; write it as http://, https:// or socks5://host:port", quote(e.Context))
	case redacted(string(e.CA)):
		return e.origin.redacted()
	case len(e.CA) > 0 && len(certificates(e.CA)) == 0:
		return e.origin.invalid("the certificate authority of context %s is not a PEM certificate, or is incomplete; write it again in full", quote(e.Context))
	}
	return nil
}
