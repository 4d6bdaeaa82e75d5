package kubeconfig

import (
	"bytes"
	"encoding/base64"

	"kubeferry.dev/kubeferry/internal/format/manifest"
)

// maxWrapping is how many layers of base64 are taken off a value.
const maxWrapping = 2

// Unwrap returns value as UTF-8, less any layers of base64 around what starts
// like a kubeconfig or a manifest. Other values cost no allocation.
func Unwrap(value []byte) []byte {
	text := manifest.Text(value)
	for range maxWrapping {
		if !wrapsDocument(text) {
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

// wrapsDocument decodes only the first bytes of text, on the stack.
func wrapsDocument(text []byte) bool {
	var encoded, decoded [64]byte
	for range maxWrapping {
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
		if text = decoded[:n]; opensDocument(text) {
			return true
		}
	}
	return false
}

var openings = []string{
	"apiVersion", "kind", "clusters", "contexts", "current-context", "users", "preferences",
	"#", "%YAML", "---\n", "---\r", "--- ", "{\n", "{\r", "{ ", `{"`,
}

func opensDocument(head []byte) bool {
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		if hasPrefix(head, mark) {
			return true
		}
	}
	head = bytes.TrimSpace(head)
	if hasPrefix(head, `{"alg"`) || hasPrefix(head, `{"typ"`) {
		return false // a JWT
	}
	for _, opening := range openings {
		if hasPrefix(head, opening) {
			return true
		}
	}
	return false
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// sniff reports whether value looks like a kubeconfig, or the start of one. Only
// top-level keys count, so Helm values and cloud-init data that embed one do not.
func sniff(value []byte) bool {
	text := Unwrap(value)
	if !bytes.Contains(text, []byte("clusters")) && !bytes.Contains(text, []byte("current-context")) {
		return false
	}
	seen := outlineOf(text)
	switch {
	case seen.foreign:
		return false
	case seen.currentContext:
		return seen.clusters || seen.contexts || seen.users || seen.kind
	default:
		return seen.clusters && (seen.kind || seen.contexts ||
			bytes.Contains(text, []byte("certificate-authority")) && seen.apiVersion)
	}
}

// outline says which of a kubeconfig's top-level keys a text has.
type outline struct {
	apiVersion, kind, clusters, contexts, users, currentContext bool
	// foreign is set by an apiVersion of some other group.
	foreign bool
}

// note takes in text that starts at a top-level key.
func (o *outline) note(text []byte) {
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
		o.foreign = bytes.IndexByte(value, '/') >= 0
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

func outlineOf(text []byte) outline {
	var seen outline
	top := -1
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
		case top < 0 && content[0] == '{':
			return flowOutline(text)
		case top < 0, indent <= top:
			top = indent
			seen.note(content)
		}
		text = text[end+1:]
	}
	return seen
}

// flowOutline reads JSON, and YAML that is written with braces.
func flowOutline(text []byte) outline {
	var seen outline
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
			seen.note(text[i:])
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
