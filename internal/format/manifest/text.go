package manifest

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"unicode"
	"unicode/utf16"
)

// Text returns data as UTF-8 with no byte-order mark. It returns a part of
// data, and allocates nothing, unless data is UTF-16.
func Text(data []byte) []byte {
	if order := utf16Order(data); order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	return bytes.TrimLeft(data, "\ufeff")
}

// utf16Order tells UTF-16 by its byte-order mark, or by the zero bytes of two leading ASCII characters.
func utf16Order(data []byte) binary.ByteOrder {
	if len(data) < 4 {
		return nil
	}
	switch {
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0 && data[2] != 0 && data[3] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0 && data[2] == 0 && data[3] != 0:
		return binary.BigEndian
	}
	return nil
}

// Base64 decodes text in either alphabet, with or without padding, however it
// is wrapped. It reports false for anything else, and for blank text.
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
