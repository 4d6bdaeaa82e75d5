package fleet

import (
	"errors"
	"net/http"
	"reflect"

	"kubeferry.dev/kubeferry/internal/fleet/cloudauth"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/cluster"
)

var errCloudOverHTTP = errors.New("its server uses http://, over which a cloud's token is never sent; give it an https:// address")

// headerAuth is what a request's Authorization header is made from.
type headerAuth struct {
	cluster.Credential
	// tokens is set if the credential is a cloud login.
	tokens *cloudauth.Source
	// err is why the credential is unusable.
	err error
}

// setCredential replaces the credential for new requests. Open watches continue.
func (c *Connection) setCredential(credential cluster.Credential) {
	login, err := argocd.CloudLoginOf(credential)
	auth := &headerAuth{Credential: credential, err: err}
	if err == nil && login != nil {
		auth.tokens, auth.err = cloudauth.NewSource(*login)
	}
	c.auth.Store(auth)
}

// setHeader sets a request's Authorization header. If onUnauthorized is not nil, call it after a 401.
func (a *headerAuth) setHeader(req *http.Request) (onUnauthorized func(), err error) {
	switch {
	case a.err != nil:
		return nil, a.err
	case a.tokens != nil && req.URL.Scheme != "https":
		return nil, errCloudOverHTTP
	case a.tokens != nil:
		token, err := a.tokens.Token(req.Context())
		if err != nil {
			return nil, err
		}
		req.Header.Set("Authorization", "Bearer "+token)
		return func() { a.tokens.Drop(token) }, nil
	case a.Token != "":
		req.Header.Set("Authorization", "Bearer "+a.Token)
	case a.Username != "":
		req.SetBasicAuth(a.Username, a.Password)
	}
	return nil, nil
}

// sameHeaderCredential compares everything but the client certificate, which belongs to the transport.
func sameHeaderCredential(a, b cluster.Credential) bool {
	return a.Token == b.Token && a.Username == b.Username && a.Password == b.Password && reflect.DeepEqual(a.AWS, b.AWS) && reflect.DeepEqual(a.Exec, b.Exec)
}

// authenticator sends each request with the connection's current credential.
type authenticator struct {
	conn *Connection
	next http.RoundTripper
}

func (a *authenticator) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", a.conn.config.UserAgent)
	onUnauthorized, err := a.authorize(req)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	reply, err := a.next.RoundTrip(req)
	if err == nil && reply.StatusCode == http.StatusUnauthorized && onUnauthorized != nil {
		onUnauthorized()
	}
	if err == nil && req.URL.Query().Get("watch") != "true" {
		reply.Body = http.MaxBytesReader(nil, reply.Body, a.conn.maxReply.Load())
	}
	return reply, err
}

func (a *authenticator) authorize(req *http.Request) (onUnauthorized func(), err error) {
	if !a.conn.closed.Load() {
		onUnauthorized, err = a.conn.auth.Load().setHeader(req)
	}
	// Check again, because fetching a cloud token can take seconds.
	if a.conn.closed.Load() {
		return nil, errClosed
	}
	return onUnauthorized, err
}
