package fleet

import (
	"errors"
	"net/http"
	"reflect"

	"kubeferry.dev/kubeferry/internal/fleet/cloudauth"
	"kubeferry.dev/kubeferry/internal/format/argocd"
)

var errCloudOverHTTP = errors.New("its server uses http://, over which a cloud's token is never sent; give it an https:// address")

// login adds a credential to a request. If refused is not nil, it is to be called after a 401.
type login func(*http.Request) (refused func(), err error)

// SetLogin swaps the credential in place. Running watches go on.
func (c *Connection) SetLogin(config argocd.Config) {
	c.login.Store(new(loginFor(config)))
}

func loginFor(config argocd.Config) login {
	wanted, err := argocd.LoginOf(config)
	if err != nil {
		return failing(err)
	}
	if wanted == nil {
		return plainLogin(config)
	}
	tokens, err := cloudauth.NewSource(*wanted)
	if err != nil {
		return failing(err)
	}
	return cloudLogin(tokens)
}

func failing(err error) login {
	return func(*http.Request) (func(), error) { return nil, err }
}

func plainLogin(config argocd.Config) login {
	return func(req *http.Request) (func(), error) {
		switch {
		case config.BearerToken != "":
			req.Header.Set("Authorization", "Bearer "+config.BearerToken)
		case config.Username != "":
			req.SetBasicAuth(config.Username, config.Password)
		}
		return nil, nil
	}
}

func cloudLogin(tokens *cloudauth.Source) login {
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

func sameLogin(a, b argocd.Config) bool {
	return a.BearerToken == b.BearerToken && a.Username == b.Username && a.Password == b.Password &&
		reflect.DeepEqual(a.AWSAuthConfig, b.AWSAuthConfig) && reflect.DeepEqual(a.ExecProviderConfig, b.ExecProviderConfig)
}

// authenticator sends each request with the connection's current login.
type authenticator struct {
	conn *Connection
	next http.RoundTripper
}

func (a *authenticator) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", a.conn.config.UserAgent)
	refused, err := a.logIn(req)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	reply, err := a.next.RoundTrip(req)
	if err == nil && reply.StatusCode == http.StatusUnauthorized && refused != nil {
		refused()
	}
	if err == nil && req.URL.Query().Get("watch") != "true" {
		reply.Body = http.MaxBytesReader(nil, reply.Body, a.conn.maxReply.Load())
	}
	return reply, err
}

func (a *authenticator) logIn(req *http.Request) (refused func(), err error) {
	if !a.conn.closed.Load() {
		refused, err = (*a.conn.login.Load())(req)
	}
	// Asked again, since a cloud may have taken seconds.
	if a.conn.closed.Load() {
		return nil, errClosed
	}
	return refused, err
}
