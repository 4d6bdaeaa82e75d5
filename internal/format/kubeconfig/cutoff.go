package kubeconfig

import (
	"bytes"
	"slices"
	"strings"
)

// ending is how a kubeconfig's text ends. A cut inside a plain YAML value still
// parses, and only the last line can have suffered one.
type ending struct {
	lastLine string
	// abrupt is set if neither a line break nor a brace closes the text.
	abrupt bool
}

func endingOf(text []byte) ending {
	trimmed := bytes.TrimSpace(text)
	return ending{
		lastLine: string(trimmed[bytes.LastIndexAny(trimmed, "\r\n")+1:]),
		abrupt:   !bytes.ContainsAny(text[len(bytes.TrimRight(text, " \t\r\n")):], "\r\n") && !bytes.HasSuffix(trimmed, []byte("}")),
	}
}

// at reports whether the text ends with value, unquoted, under key or on a line of its own.
func (e ending) at(key, value string) bool {
	rest := strings.TrimPrefix(strings.TrimSpace(e.lastLine), key+":")
	return value != "" && strings.TrimSpace(rest) == value
}

// tokenIsCut tells a cut from the token's own structure, or from a whole copy
// of it. An opaque token that has neither cannot be judged.
func (f *file) tokenIsCut(token string) bool {
	if !f.ending.at("token", token) {
		return false
	}
	switch {
	case slices.ContainsFunc(f.wholeTokens, extends(token)):
		return true
	case !f.ending.abrupt:
		_, isJWT := jwtAlgorithm(token)
		return isJWT && strings.Count(token, ".") < 2
	case strings.HasPrefix(token, jwtPrefix):
		return !wholeJWT(token)
	case strings.HasPrefix(token, eksPrefix):
		return !wholeEKSToken(token)
	default:
		return strings.HasPrefix(jwtPrefix, token) || strings.HasPrefix(eksPrefix, token)
	}
}
