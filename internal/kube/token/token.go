// Package token gets service account tokens from a cluster: expiring ones from the
// TokenRequest API, and long-lived ones from a service account token Secret.
package token

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/model/satoken"
)

// Request describes a token that expires.
type Request struct {
	Account types.NamespacedName
	// Lifetime is what to ask for. The server may issue a token with a shorter one.
	Lifetime  time.Duration
	Audiences []string
	// BoundTo, if set, is a Secret in the account's namespace. Deleting it revokes the token.
	BoundTo *corev1.Secret
}

// Mint asks for a token with the TokenRequest API.
func Mint(ctx context.Context, c client.Client, req Request, now time.Time) (satoken.Token, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(req.Lifetime.Seconds())), Audiences: req.Audiences,
	}}
	if secret := req.BoundTo; secret != nil {
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: secret.Name, UID: secret.UID}
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: req.Account.Namespace, Name: req.Account.Name}}
	if err := c.SubResource("token").Create(ctx, account, request); err != nil {
		return satoken.Token{}, fmt.Errorf("mint a token for ServiceAccount %s: %w", req.Account, err)
	}
	return satoken.New(request.Status.Token, request.Status.ExpirationTimestamp.Time, now), nil
}
