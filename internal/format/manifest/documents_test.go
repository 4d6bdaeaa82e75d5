package manifest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/internal/format/manifest"
)

type object = manifest.Object

func TestDocuments(t *testing.T) {
	for name, tc := range map[string]struct {
		text string
		want []any
	}{
		"scalars keep their spelling":     {"a: 1.10\nb: no\nc: 012\nd: ~", []any{object{"a": "1.10", "b": "no", "c": "012", "d": nil}}},
		"empty documents are left out":    {"---\n# none\n---\na: b\n---\n", []any{object{"a": "b"}}},
		"JSON may escape a slash":         {`{"a": "b\/c", "d": "e\\/f"}`, []any{object{"a": "b/c", "d": `e\/f`}}},
		"YAML keeps a backslash":          {`a: b\/c`, []any{object{"a": `b\/c`}}},
		"JSON arrays between tabs":        {"\t[{\"a\": 1}]\n[{\"b\": 2}]\n\t\n", []any{[]any{object{"a": "1"}}, []any{object{"b": "2"}}}},
		"braces in a string are kept":     {`{"a": "}{", "b": "} {\"c\":"}`, []any{object{"a": "}{", "b": `} {"c":`}}},
		"YAML after JSON is unchanged":    {"{\"a\": 1}\n---\nb: |\n  //c\\/\n", []any{object{"a": "1"}, object{"b": "//c\\/\n"}}},
		"one JSON object after another":   {`{"a": 1.10} {"b": ["\ud83d\ude00", true]}`, []any{object{"a": "1.10"}, object{"b": []any{"😀", "true"}}}},
		"JSON may have comment lines":     {"// saved\n{\n  // why\n  \"a\": \"//b\"\n}", []any{object{"a": "//b"}}},
		"own keys win over merged ones":   {"- &x {a: 1, b: 2}\n- {a: 3, <<: *x}", []any{[]any{object{"a": "1", "b": "2"}, object{"a": "3", "b": "2"}}}},
		"Python's binary tag is decoded":  {"a: !!binary aGk=", []any{object{"a": "hi"}}},
		"big-endian UTF-16 with its mark": {"\xfe\xff\x00a\x00:\x00 \x00\xe9", []any{object{"a": "é"}}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := manifest.Documents(manifest.Text([]byte(tc.text)), 100)
			require.NoError(t, err)
			assert.Equal(t, tc.want, got)
		})
	}
	for text, says := range map[string]string{
		"a: b\nc: s3cret: d":                                "near line 2",
		"s3cret: a\ns3cret: b":                              "line 2 is repeated",
		"```yaml\na: b\n```":                                "line 1 is a Markdown fence",
		"a: b\nc:\u00a0s3cret\nd: e":                        "line 2 has a no-break space",
		"a:\n\tb: s3cret":                                   "line 2 is indented with a tab",
		"\x00a\x00:\x00 \x00b":                              "line 1 is not UTF-8",
		"a: b\nc: s3cret\xe9":                               "line 2 is not UTF-8",
		`{"s3cret": 1, "s3cret": 2}`:                        "line 1 is repeated",
		"{\"a\": 1}\r\n{\"s3cret\": 1,\r\n\"s3cret\": 2}":   "line 3 is repeated",
		"a: {{ .Values.s3cret }}":                           "template",
		strings.Repeat("[", 150) + strings.Repeat("]", 150): "limit of 100 levels",
	} {
		t.Run("an error says "+says, func(t *testing.T) {
			_, err := manifest.Documents([]byte(text), 1000)
			require.ErrorContains(t, err, says)
			assert.NotContains(t, err.Error(), "s3cret")
		})
	}
}
