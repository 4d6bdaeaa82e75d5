package kubeconfig

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	// jwtPrefix is how `{"` and a letter start in base64.
	jwtPrefix = "eyJ"
	eksPrefix = "k8s-aws-v1."
	// eksLifetime is how long EKS accepts a token, whatever its X-Amz-Expires says.
	eksLifetime = 15 * time.Minute
	// lastSecond ends the year 9999, past which a time cannot be written to a status.
	lastSecond = 253402300799
)

func decodeSegment(segment string) ([]byte, error) {
	return base64.RawURLEncoding.DecodeString(strings.TrimRight(segment, "="))
}

func jwtAlgorithm(token string) (string, bool) {
	segment, _, _ := strings.Cut(token, ".")
	var header struct{ Alg string }
	decoded, err := decodeSegment(segment)
	if err != nil || json.Unmarshal(decoded, &header) != nil {
		return "", false
	}
	return header.Alg, header.Alg != ""
}

func wholeJWT(token string) bool {
	segments := strings.Split(token, ".")
	if len(segments) == 1 { // not a JWT, if it is JSON without an algorithm
		decoded, err := decodeSegment(token)
		_, isJWT := jwtAlgorithm(token)
		return err == nil && json.Valid(decoded) && !isJWT
	}
	if len(segments) != 3 {
		return len(segments) > 3
	}
	signature, err := decodeSegment(segments[2])
	if err != nil {
		return false
	}
	switch algorithm, _ := jwtAlgorithm(token); algorithm {
	case "RS256", "RS384", "RS512", "PS256", "PS384", "PS512":
		return slices.Contains([]int{2048, 3072, 4096, 8192}, 8*len(signature))
	case "HS256":
		return len(signature) == 32
	case "HS384":
		return len(signature) == 48
	case "HS512", "ES256", "EdDSA":
		return len(signature) >= 64
	case "ES384":
		return len(signature) == 96
	case "ES512":
		return len(signature) == 132
	default:
		return true
	}
}

// eksQuery returns the parameters of the presigned STS request that an EKS token is.
func eksQuery(token string) url.Values {
	encoded, ok := strings.CutPrefix(token, eksPrefix)
	decoded, err := decodeSegment(encoded)
	if !ok || err != nil {
		return nil
	}
	_, raw, _ := strings.Cut(string(decoded), "?")
	query, _ := url.ParseQuery(strings.ReplaceAll(raw, ";", "%3B")) // what does parse is enough
	return query
}

// wholeEKSToken checks the two parameters that the AWS SDKs put last.
func wholeEKSToken(token string) bool {
	query := eksQuery(token)
	return len(query.Get("X-Amz-Signature")) == 64 && strings.Contains(query.Get("X-Amz-SignedHeaders"), "x-k8s-aws-id")
}

func tokenExpiry(token string) time.Time {
	if signed, err := time.Parse("20060102T150405Z", eksQuery(token).Get("X-Amz-Date")); err == nil && signed.Year() < 9999 {
		return signed.Add(eksLifetime)
	}
	var claims struct{ Exp float64 }
	if json.Unmarshal(jwtPayload(token), &claims) != nil || claims.Exp <= 0 || claims.Exp > lastSecond {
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
