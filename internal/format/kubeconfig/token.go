package kubeconfig

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"strings"
	"time"
)

const (
	// EKSTokenPrefix starts every EKS token.
	EKSTokenPrefix = "k8s-aws-v1."
	// EKSTokenLifetime is how long EKS accepts a token, whatever its X-Amz-Expires says.
	EKSTokenLifetime = 15 * time.Minute
	// maxTimestamp is the end of the year 9999. A later time cannot be written to a status.
	maxTimestamp = 253402300799
)

func decodeSegment(segment string) ([]byte, error) {
	return base64.RawURLEncoding.DecodeString(strings.TrimRight(segment, "="))
}

// eksQuery returns the query parameters of an EKS token, which is an encoded, presigned STS URL.
func eksQuery(token string) url.Values {
	encoded, ok := strings.CutPrefix(token, EKSTokenPrefix)
	decoded, err := decodeSegment(encoded)
	if !ok || err != nil {
		return nil
	}
	_, raw, _ := strings.Cut(string(decoded), "?")
	query, _ := url.ParseQuery(strings.ReplaceAll(raw, ";", "%3B")) // The parameters that do parse are enough.
	return query
}

func tokenExpiry(token string) time.Time {
	if signed, err := time.Parse("20060102T150405Z", eksQuery(token).Get("X-Amz-Date")); err == nil && signed.Year() < 9999 {
		return signed.Add(EKSTokenLifetime)
	}
	var claims struct{ Exp float64 }
	if json.Unmarshal(jwtPayload(token), &claims) != nil || claims.Exp <= 0 || claims.Exp > maxTimestamp {
		return time.Time{}
	}
	return time.Unix(int64(claims.Exp), 0).UTC()
}

// jwtPayload returns the claims of a JWT, unverified, and nil for any other token.
func jwtPayload(token string) []byte {
	segments := strings.Split(token, ".")
	if len(segments) != 3 {
		return nil
	}
	payload, err := decodeSegment(segments[1])
	if err != nil {
		return nil
	}
	return payload
}
