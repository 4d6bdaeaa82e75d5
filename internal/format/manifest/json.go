package manifest

import (
	"bytes"
	"encoding/json"
	"regexp"
)

var (
	jsonStart   = regexp.MustCompile(`^[\s\[]*(//|\{\s*["/#])`)
	jsonComment = regexp.MustCompile(`(?m)^[ \t]*//.*`)
	// nextObject matches where one top-level value ends and the next begins. It includes the next object's first key, so
	// that it cannot match inside a string.
	nextObject = regexp.MustCompile(`([}\]])[ \t\r]*\n?([\s\[]*\{\s*"\w+"\s*:)`)
	// jsonEscape matches an escaped backslash too, so that \\/ is not mistaken for \/.
	jsonEscape = regexp.MustCompile(`\\(?:\\|/|(?i:ud[89ab]..\\ud[c-f]..))`)
)

// rewriteJSONOnlySyntax lets the YAML decoder read JSON, by rewriting the few things that are not valid YAML: comment
// lines, tabs around the text, one value after another as jq prints them, \/ and escaped surrogate pairs.
// kubectl's decoder would not do: it turns the name 1.10 into 1.1, and silently drops a repeated key or a second array.
func rewriteJSONOnlySyntax(text []byte) []byte {
	// In a YAML stream, the same characters may be part of a value.
	if !jsonStart.Match(text) || bytes.Contains(text, []byte("\n---")) {
		return text
	}
	text = bytes.TrimRight(bytes.TrimLeft(jsonComment.ReplaceAll(text, nil), "\t"), " \t\r\n")
	text = nextObject.ReplaceAll(text, []byte("$1\n--- $2"))
	return jsonEscape.ReplaceAllFunc(text, func(escape []byte) []byte {
		var character string
		if string(escape) == `\\` || json.Unmarshal([]byte(`"`+string(escape)+`"`), &character) != nil {
			return escape
		}
		return []byte(character)
	})
}
