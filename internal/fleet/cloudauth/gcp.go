package cloudauth

import (
	"context"
	"errors"
	"net/http"
	"regexp"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
)

const gcpRemedy = "set up Workload Identity Federation for its ServiceAccount, or name a valid credential file in GOOGLE_APPLICATION_CREDENTIALS"

// gkeScopes include the email address, without which GKE knows an account by its number and RBAC bindings miss it.
var gkeScopes = []string{"https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"}

// oauthCode finds an OAuth error's code, in a quoted reply or in the SDK's own wording.
var oauthCode = regexp.MustCompile(`(?:"error":|"status":|oauth2:)\s*"(\w+)"`)

// fetchGCP runs the SDK on another goroutine, because its calls to the node's metadata server have timeouts of their own but take no context.
func fetchGCP(ctx context.Context, _ kubeconfig.CloudLogin) (token, error) {
	var fresh token
	done := make(chan error, 1)
	go func() {
		var err error
		fresh, err = googleToken(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		return fresh, err
	case <-ctx.Done():
		return token{}, errTimeout
	}
}

func googleToken(ctx context.Context) (token, error) {
	transport := &recordingTransport{ctx: ctx}
	identity, err := google.FindDefaultCredentials(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: transport}), gkeScopes...)
	if err != nil {
		return token{}, errors.New("the operator has no identity there; " + gcpRemedy)
	}
	fresh, err := identity.TokenSource.Token()
	if err != nil {
		return token{}, transport.describe(err, oauthCode, gcpRemedy)
	}
	return token{fresh.AccessToken, fresh.Expiry}, nil
}
