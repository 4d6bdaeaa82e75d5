// Package satoken describes service account tokens: whose they are, and when to renew them.
// It reads a token's claims without checking its signature.
package satoken

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	usernamePrefix = "system:serviceaccount:"
	// minRenewalDelay prevents a renewal loop when a server issues very short-lived or already expired tokens.
	minRenewalDelay = time.Minute
)

// Token is a bearer token and its dates, which are zero if it does not expire.
type Token struct {
	Value string `json:"-"`
	// Expires is by the clock of the server that issued the token.
	Expires time.Time `json:"expires,omitzero"`
	// RenewAt is half way through the token's lifetime, by our own clock.
	RenewAt time.Time `json:"renewAt,omitzero"`
}

// New returns the Token for a value that a server has just issued.
func New(value string, expires, now time.Time) Token {
	// Measure the lifetime between two of the server's own timestamps, so that clock skew does not matter.
	issued := now
	if at := parseClaims(value).IssuedAt; at != 0 {
		issued = time.Unix(at, 0)
	}
	renewAt := now.Add(max(expires.Sub(issued)/2, minRenewalDelay))
	return Token{Value: value, Expires: expires.UTC(), RenewAt: renewAt.UTC().Truncate(time.Second)}
}

// Due reports whether the token should be renewed.
func (t Token) Due(now time.Time) bool {
	return !t.RenewAt.IsZero() && !now.Before(t.RenewAt)
}

// IsFor reports whether a token's subject is the account.
func IsFor(value string, account types.NamespacedName) bool {
	return parseClaims(value).Subject == User(account)
}

// User returns the username that an account authenticates as.
func User(account types.NamespacedName) string {
	return usernamePrefix + account.Namespace + ":" + account.Name
}

// AccountOf returns the account that is a token's subject. It is empty for any other kind of token.
func AccountOf(value string) (account types.NamespacedName) {
	if rest, ok := strings.CutPrefix(parseClaims(value).Subject, usernamePrefix); ok {
		account.Namespace, account.Name, _ = strings.Cut(rest, ":")
	}
	return account
}

type claims struct {
	Subject  string `json:"sub"`
	IssuedAt int64  `json:"iat"`
}

// parseClaims returns empty claims if the value is not a JWT.
func parseClaims(value string) (c claims) {
	if parts := strings.Split(value, "."); len(parts) == 3 {
		if payload, err := base64.RawURLEncoding.DecodeString(parts[1]); err == nil {
			_ = json.Unmarshal(payload, &c)
		}
	}
	return c
}
