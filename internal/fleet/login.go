package fleet

import (
	"errors"
	"net/http"
	"reflect"

	"kubeferry.dev/kubeferry/internal/argocd"
)

// login adds a credential to a request.
type login func(*http.Request) error

// SetLogin swaps the token or password in place. Running watches go on.
func (c *Connection) SetLogin(config argocd.Config) {
	c.login.Store(new(loginFor(config)))
}

func loginFor(config argocd.Config) login {
	return func(req *http.Request) error {
		switch {
		case config.AWSAuthConfig != nil, config.ExecProviderConfig != nil:
			return errors.New("its cluster Secret logs in through a program, and kubeferry runs none; give it a token or a certificate")
		case config.BearerToken != "":
			req.Header.Set("Authorization", "Bearer "+config.BearerToken)
		case config.Username != "":
			req.SetBasicAuth(config.Username, config.Password)
		}
		return nil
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
	err := errClosed
	if !a.conn.closed.Load() {
		err = (*a.conn.login.Load())(req)
	}
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	return a.next.RoundTrip(req)
}
