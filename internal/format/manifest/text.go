package manifest

import (
	"bytes"
	"encoding/base64"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns data as UTF-8 without a byte-order mark. Data that has no such
// mark is taken to be UTF-8 already.
func Text(data []byte) []byte {
	// Every value of every Secret passes through here, so do not copy one that cannot start with a mark.
	if len(data) == 0 || data[0] < 0xef {
		return data
	}
	// The decoders replace invalid input with U+FFFD, and return no error.
	text, _, _ := transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	return text
}

// Base64 decodes standard or URL-safe base64, with or without padding and line
// breaks. It reports false for blank or invalid text.
func Base64(text []byte) ([]byte, bool) {
	compact := bytes.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return -1
		case r == '-':
			return '+'
		case r == '_':
			return '/'
		}
		return r
	}, text)
	decoded, err := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimRight(compact, "="))
	if err != nil || len(decoded) == 0 {
		return nil, false
	}
	return decoded, true
}
