// Package token makes service accounts in other clusters, and mints their tokens.
package token

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Token is a bearer token and its dates, which are zero for one that does not expire.
type Token struct {
	Value string `json:"-"`
	// Expires is by the issuing server's clock.
	Expires time.Time `json:"expires,omitzero"`
	// RenewAt is half way through the life that was granted, by the minter's clock.
	RenewAt time.Time `json:"renewAt,omitzero"`
}

// Due reports whether the token should be renewed.
func (t Token) Due(now time.Time) bool {
	return !t.RenewAt.IsZero() && !now.Before(t.RenewAt)
}

// Request describes a token that expires.
type Request struct {
	Account types.NamespacedName
	// Lifetime is a wish. A server may shorten it, with only a warning.
	Lifetime  time.Duration
	Audiences []string
	// BoundTo, if set, is a Secret beside the account whose deletion revokes the token.
	BoundTo *corev1.Secret
}

// Mint asks for a token with the TokenRequest API.
func Mint(ctx context.Context, c client.Client, req Request, now time.Time) (Token, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(req.Lifetime.Seconds())), Audiences: req.Audiences,
	}}
	if secret := req.BoundTo; secret != nil {
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: secret.Name, UID: secret.UID}
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: req.Account.Namespace, Name: req.Account.Name}}
	if err := c.SubResource("token").Create(ctx, account, request); err != nil {
		return Token{}, fmt.Errorf("mint a token for ServiceAccount %s: %w", req.Account, err)
	}

	token := Token{Value: request.Status.Token, Expires: request.Status.ExpirationTimestamp.UTC()}
	// Both ends of the life come from the server where they can, so clocks that disagree do no harm.
	issued := now
	if at := claimsOf(token.Value).IssuedAt; at != 0 {
		issued = time.Unix(at, 0)
	}
	token.RenewAt = now.Add(max(token.Expires.Sub(issued)/2, minRenewal)).UTC().Truncate(time.Second)
	return token, nil
}

// minRenewal keeps a server that grants nonsense from causing a storm of writes.
const minRenewal = time.Minute

// IsFor reports whether a token says that it is an account's. It does not check the signature.
func IsFor(value string, account types.NamespacedName) bool {
	return claimsOf(value).Subject == User(account)
}

const userPrefix = "system:serviceaccount:"

// User returns the name under which an account logs in.
func User(account types.NamespacedName) string {
	return userPrefix + account.Namespace + ":" + account.Name
}

// AccountOf returns the account whose token this says that it is, if any. It does not check the signature.
func AccountOf(value string) (account types.NamespacedName) {
	if rest, ok := strings.CutPrefix(claimsOf(value).Subject, userPrefix); ok {
		account.Namespace, account.Name, _ = strings.Cut(rest, ":")
	}
	return account
}

type claims struct {
	Subject  string `json:"sub"`
	IssuedAt int64  `json:"iat"`
}

func claimsOf(value string) (c claims) {
	if parts := strings.Split(value, "."); len(parts) == 3 {
		if payload, err := base64.RawURLEncoding.DecodeString(parts[1]); err == nil {
			_ = json.Unmarshal(payload, &c) // What is no JWT claims nothing.
		}
	}
	return c
}
