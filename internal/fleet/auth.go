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

// authorizeFunc sets a request's Authorization header. If onUnauthorized is not nil, call it after a 401.
type authorizeFunc func(*http.Request) (onUnauthorized func(), err error)

// setCredential replaces the credential for new requests. Open watches continue.
func (c *Connection) setCredential(credential cluster.Credential) {
	c.authorize.Store(new(authorizeWith(credential)))
}

func authorizeWith(credential cluster.Credential) authorizeFunc {
	login, err := argocd.CloudLoginOf(credential)
	if err != nil {
		return alwaysFail(err)
	}
	if login == nil {
		return staticAuth(credential)
	}
	tokens, err := cloudauth.NewSource(*login)
	if err != nil {
		return alwaysFail(err)
	}
	return cloudAuth(tokens)
}

func alwaysFail(err error) authorizeFunc {
	return func(*http.Request) (func(), error) { return nil, err }
}

func staticAuth(credential cluster.Credential) authorizeFunc {
	return func(req *http.Request) (func(), error) {
		switch {
		case credential.Token != "":
			req.Header.Set("Authorization", "Bearer "+credential.Token)
		case credential.Username != "":
			req.SetBasicAuth(credential.Username, credential.Password)
		}
		return nil, nil
	}
}

func cloudAuth(tokens *cloudauth.Source) authorizeFunc {
	return func(req *http.Request) (func(), error) {
		if req.URL.Scheme != "https" {
			return nil, errCloudOverHTTP
		}
		token, err := tokens.Token(req.Context())
		if err != nil {
			return nil, err
		}
		req.Header.Set("Authorization", "Bearer "+token)
		return func() { tokens.Drop(token) }, nil
	}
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
		onUnauthorized, err = (*a.conn.authorize.Load())(req)
	}
	// Check again, because fetching a cloud token can take seconds.
	if a.conn.closed.Load() {
		return nil, errClosed
	}
	return onUnauthorized, err
}
