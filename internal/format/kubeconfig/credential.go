package kubeconfig

import (
	"crypto/tls"
	"strings"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// Credential is what a user logs in with.
type Credential struct {
	Token              string
	Username, Password string
	// Cert and Key are PEM.
	Cert, Key []byte
}

func (c Credential) isZero() bool {
	return c.Token == "" && (c.Username == "" || c.Password == "") && len(c.Cert)+len(c.Key) == 0
}

// Expiry returns the earliest expiry of the token and the certificates, or the zero time if none is known.
func (c Credential) Expiry() time.Time {
	earliest := tokenExpiry(c.Token)
	for _, certificate := range certificates(c.Cert) {
		if earliest.IsZero() || certificate.NotAfter.Before(earliest) {
			earliest = certificate.NotAfter
		}
	}
	return earliest
}

// ValidateCredential refuses a credential that cannot be copied to Argo CD because it is missing, is malformed, runs a
// program, names a file or impersonates another user.
func (e Entry) ValidateCredential() error {
	c := e.Credential
	switch {
	case e.credentialErr != nil:
		return e.credentialErr
	case c.isZero():
		return e.origin.refuse(v1alpha1.ReasonNoCredentials, "%s has no credentials; %s", e.describeUser(), e.remedyForNoCredentials())
	case redacted(c.Token), redacted(c.Password), redacted(string(c.Cert)), redacted(string(c.Key)):
		return e.origin.redacted()
	case strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return e.origin.invalid("the token of %s holds a space, a line break or another invalid character; write it on one line, with no prefix", e.describeUser())
	case len(c.Cert) == 0 && len(c.Key) == 0:
		return nil
	case len(c.Cert) == 0 || len(c.Key) == 0:
		return e.origin.invalid("%s has only one of a client certificate and its key; write both", e.describeUser())
	case len(certificates(c.Cert)) == 0:
		return e.origin.invalid("the client certificate of %s is not a PEM certificate, or is incomplete; write it again in full", e.describeUser())
	}
	if _, err := tls.X509KeyPair(c.Cert, c.Key); err != nil {
		return e.origin.invalid("the client key of %s is incomplete, is encrypted or does not match its certificate; write the pair again in full", e.describeUser())
	}
	return nil
}

func (e Entry) rejectImpersonation(user *clientcmdapi.AuthInfo) error {
	if user.Impersonate == "" && user.ImpersonateUID == "" && len(user.ImpersonateGroups)+len(user.ImpersonateUserExtra) == 0 {
		return nil
	}
	return e.origin.unsafe("%s impersonates another user (as, as-groups), which Argo CD cannot do, and ignoring that could give it more permissions; "+
		"use a credential of the impersonated user", e.describeUser())
}

// rejectPlugins refuses a user who logs in through an exec plugin or an auth-provider.
func (e Entry) rejectPlugins(user *clientcmdapi.AuthInfo) error {
	remedy := "give it a token or a client certificate instead"
	if e.Cloud != nil {
		remedy = "set spec.credentials.mode to " + e.Cloud.Provider
	}
	switch {
	case user.Exec != nil:
		return e.origin.unsafe("%s logs in through exec, and no program is ever run; %s", e.describeUser(), remedy)
	case user.AuthProvider != nil:
		return e.origin.unsafe("%s logs in through an auth-provider, and no plugin is ever run; %s", e.describeUser(), remedy)
	}
	return nil
}

func (e Entry) describeUser() string {
	if e.user == "" {
		return "context " + quote(e.Context)
	}
	return "user " + quote(e.user)
}

// redacted reports whether value is what kubectl config view prints in place of a secret.
func redacted(value string) bool {
	return value == "REDACTED" || value == "DATA+OMITTED"
}

func (o origin) redacted() error {
	return o.invalid("the kubeconfig has placeholders for its secrets; print it again with kubectl config view --raw")
}
