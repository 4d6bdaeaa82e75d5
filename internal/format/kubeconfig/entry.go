package kubeconfig

import (
	"slices"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// Entry is one context of a kubeconfig: a cluster, and a way to log in to it.
// Nothing may connect with it before it has been vetted.
type Entry struct {
	// Key is the data key that it came from.
	Key string
	// Context is the context's name, and Namespace its default namespace.
	Context, Namespace string
	// Server has no userinfo, query or trailing slash, and is safe to print. WithServer keeps it so.
	Server        string
	TLSServerName string
	// ProxyURL may hold a password.
	ProxyURL string
	Insecure bool
	// CA is PEM. If it is empty, the system's roots are trusted.
	CA         []byte
	Credential Credential
	// Cloud is set if the user logs in through a cloud's plugin.
	Cloud *CloudLogin

	origin        origin
	cluster, user string
	// personal is set if Cloud's client ID is that of an application that people log in through.
	personal        bool
	serverFault     serverFault
	endpointFault   error
	credentialFault error
	// identityFault is the part of credentialFault that no other credential mends.
	identityFault error
}

// Vet returns the refusal of VetEndpoint, or else of VetCredential.
func (e Entry) Vet(allow []v1alpha1.Allowance) error {
	if err := e.VetEndpoint(allow); err != nil {
		return err
	}
	return e.VetCredential()
}

// VetEndpoint refuses an address that is malformed or is Argo CD's own cluster,
// and a connection that could be intercepted, unless allow lets it through.
func (e Entry) VetEndpoint(allow []v1alpha1.Allowance) error {
	if e.endpointFault != nil {
		return e.endpointFault
	}
	server, err := e.vetServer()
	if err != nil {
		return err
	}
	for _, risk := range []struct {
		taken     bool
		allowance v1alpha1.Allowance
		what      string
	}{
		{server.Scheme == "http", v1alpha1.AllowPlainHTTP, "uses http:// and not https://"},
		{e.Insecure, v1alpha1.AllowInsecureTLS, "sets insecure-skip-tls-verify"},
		{e.ProxyURL != "", v1alpha1.AllowProxy, "sets proxy-url"},
	} {
		if risk.taken && !slices.Contains(allow, risk.allowance) {
			return e.origin.unsafe("context %s %s, so its connection could be intercepted; mend the kubeconfig, or add %s to spec.allow",
				quote(e.Context), risk.what, risk.allowance)
		}
	}
	switch {
	case e.ProxyURL != "" && !validProxy(e.ProxyURL):
		return e.origin.invalid("the proxy-url of context %s is malformed; write it as http://, https:// or socks5://host:port", quote(e.Context))
	case redacted(string(e.CA)):
		return e.origin.redacted()
	case len(e.CA) > 0 && len(certificates(e.CA)) == 0:
		return e.origin.invalid("the certificate authority of context %s is not a PEM certificate, or is cut off; write it again in full", quote(e.Context))
	}
	return nil
}
