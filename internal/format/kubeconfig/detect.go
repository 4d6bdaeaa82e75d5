package kubeconfig

import (
	"bytes"
	"encoding/base64"
	"slices"

	"kubeferry.dev/kubeferry/internal/format/manifest"
)

// maxBase64Layers is how many times a value may have been base64-encoded.
const maxBase64Layers = 2

// Unwrap returns value as UTF-8 text. If it is a base64-encoded kubeconfig or manifest, it is decoded first.
func Unwrap(value []byte) []byte {
	text := manifest.Text(value)
	for range maxBase64Layers {
		if !isBase64Document(text) {
			break
		}
		decoded, ok := manifest.Base64(text)
		if !ok {
			break
		}
		text = manifest.Text(decoded)
	}
	return text
}

// isBase64Document reports whether text is the base64 of a kubeconfig or manifest. It decodes only the first bytes, so
// that it does not allocate.
func isBase64Document(text []byte) bool {
	var encoded, decoded [64]byte
	for range maxBase64Layers {
		n := 0
		for _, b := range text {
			if n == len(encoded) || b == '=' {
				break
			}
			if b > ' ' {
				encoded[n] = b
				n++
			}
		}
		n, _ = base64.RawStdEncoding.Decode(decoded[:], encoded[:n-n%4])
		if text = decoded[:n]; startsLikeDocument(text) {
			return true
		}
	}
	return false
}

var documentPrefixes = []string{
	"apiVersion", "kind", "clusters", "contexts", "current-context", "users", "preferences",
	"#", "%YAML", "---\n", "---\r", "--- ", "{\n", "{\r", "{ ", `{"`,
}

func startsLikeDocument(head []byte) bool {
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		if hasPrefix(head, mark) {
			return true
		}
	}
	head = bytes.TrimSpace(head)
	if hasPrefix(head, `{"alg"`) || hasPrefix(head, `{"typ"`) {
		return false // This is the header of a JWT.
	}
	return slices.ContainsFunc(documentPrefixes, func(opening string) bool { return hasPrefix(head, opening) })
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// looksLikeKubeconfig reports whether value has the top-level keys of a kubeconfig, even an incomplete one. Helm values
// or cloud-init data that embed a kubeconfig do not match. It runs on every value of every Secret, so it scans the text
// instead of parsing it.
func looksLikeKubeconfig(value []byte) bool {
	text := Unwrap(value)
	if !bytes.Contains(text, []byte("clusters")) && !bytes.Contains(text, []byte("current-context")) {
		return false
	}
	seen := scanTopLevelKeys(text)
	switch {
	case seen.otherGroup:
		return false
	case seen.currentContext:
		return seen.clusters || seen.contexts || seen.users || seen.kind
	default:
		return seen.clusters && (seen.kind || seen.contexts ||
			bytes.Contains(text, []byte("certificate-authority")) && seen.apiVersion)
	}
}

// topLevelKeys records which of a kubeconfig's top-level keys a text has.
type topLevelKeys struct {
	apiVersion, kind, clusters, contexts, users, currentContext bool
	// otherGroup is true if apiVersion names an API group, which a kubeconfig's does not.
	otherGroup bool
}

// record adds the key that text starts with.
func (o *topLevelKeys) record(text []byte) {
	key, value, ok := bytes.Cut(text[:min(len(text), 80)], []byte(":"))
	if !ok {
		return
	}
	value = bytes.TrimLeft(value, " \t\"'")
	if end := bytes.IndexAny(value, " \t\r\n\"',}"); end >= 0 {
		value = value[:end]
	}
	switch string(bytes.Trim(key, " \t\"'")) {
	case "apiVersion":
		o.apiVersion = true
		o.otherGroup = bytes.IndexByte(value, '/') >= 0
	case "kind":
		o.kind = o.kind || string(value) == "Config"
	case "clusters":
		o.clusters = true
	case "contexts":
		o.contexts = true
	case "users":
		o.users = true
	case "current-context":
		o.currentContext = true
	}
}

func scanTopLevelKeys(text []byte) topLevelKeys {
	var seen topLevelKeys
	topIndent := -1
	for len(text) > 0 {
		end := bytes.IndexAny(text, "\r\n")
		if end < 0 {
			end = len(text) - 1
		}
		line := text[:end+1]
		content := bytes.TrimSpace(line)
		indent := len(line) - len(bytes.TrimLeft(line, " \t"))
		switch {
		case len(content) == 0, content[0] == '#', content[0] == '%', hasPrefix(line, "---"):
		case topIndent < 0 && content[0] == '{':
			return scanFlowKeys(text)
		case topIndent < 0, indent <= topIndent:
			topIndent = indent
			seen.record(content)
		}
		text = text[end+1:]
	}
	return seen
}

// scanFlowKeys is scanTopLevelKeys for JSON, and for YAML that is written with braces.
func scanFlowKeys(text []byte) topLevelKeys {
	var seen topLevelKeys
	depth, atKey := 0, false
	for i := 0; i < len(text); i++ {
		b := text[i]
		if b <= ' ' {
			continue
		}
		if b == '#' && (i == 0 || text[i-1] <= ' ') {
			for i < len(text) && text[i] != '\n' {
				i++
			}
			continue
		}
		if atKey {
			seen.record(text[i:])
		}
		switch b {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		}
		atKey = depth == 1 && (b == '{' || b == ',')
	}
	return seen
}
