package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 100
	// maxAliasGrowth is how many bytes the expansion of YAML aliases may add to the input.
	maxAliasGrowth = 8 << 20
	// bytesPerValue is the overhead that is counted for each value, in addition to its text.
	bytesPerValue = 32
)

var (
	errTooDeep = fmt.Errorf("it nests deeper than the limit of %d levels", maxDepth)
	errAliases = fmt.Errorf("its YAML aliases expand by more than the limit of %d MiB", maxAliasGrowth>>20)
	lineNumber = regexp.MustCompile(`^yaml: (line \d+):`)
)

// Object is a YAML or JSON mapping. Its values are Objects, lists ([]any),
// strings and nil. Every scalar is a string, exactly as written, so that a name
// such as 1.10 or no does not become a number or a boolean.
type Object map[string]any

// String returns the scalar at key, without surrounding spaces.
func (o Object) String(key string) string {
	value, _ := o[key].(string)
	return strings.TrimSpace(value)
}

// Object returns the mapping at key, or nil.
func (o Object) Object(key string) Object {
	value, _ := o[key].(Object)
	return value
}

// Has reports whether key is present, even if its value is null.
func (o Object) Has(key string) bool {
	_, ok := o[key]
	return ok
}

// Documents parses UTF-8 YAML or JSON, and returns the documents that are not empty.
//
// A parsed value takes far more memory than its text, so the number of values is
// first estimated from the separators, and more than maxValues is an error.
func Documents(text []byte, maxValues int) ([]any, error) {
	values := 0
	for _, separator := range []string{",", ":", "[", "{", "?", "- ", "-\t", "-\n", "-\r"} {
		values += bytes.Count(text, []byte(separator))
	}
	if values > maxValues {
		return nil, fmt.Errorf("it holds more than the limit of %d values", maxValues)
	}

	decoder := yaml.NewDecoder(bytes.NewReader(rewriteJSONOnlySyntax(text)))
	converter := nodeConverter{bytesLeft: len(text) + 2*bytesPerValue*values + maxAliasGrowth}
	var documents []any
	for {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxError(err, text)
		}
		for _, node := range root.Content {
			document, err := converter.value(node, 0)
			if err != nil {
				return nil, err
			}
			if document != nil {
				documents = append(documents, document)
			}
		}
	}
}

// syntaxError keeps only the line number of a parser's error, since the rest may quote the input.
func syntaxError(err error, text []byte) error {
	if strings.Contains(err.Error(), "exceeded max depth") {
		return errTooDeep
	}
	message := "it is not valid YAML or JSON"
	if match := lineNumber.FindStringSubmatch(err.Error()); match != nil {
		message += " near " + match[1]
	}
	return errors.New(message + syntaxHint(text))
}

// syntaxHint names the first likely cause of a syntax error that is hard to see in an editor.
func syntaxHint(text []byte) string {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		switch {
		case !utf8.Valid(line) || bytes.Contains(line, []byte{0}):
			return fmt.Sprintf(" (line %d is not UTF-8, nor UTF-16 with a byte-order mark)", number)
		case bytes.HasPrefix(line, []byte("```")):
			return fmt.Sprintf(" (line %d is a Markdown fence)", number)
		case bytes.Contains(line, []byte("\u00a0")):
			return fmt.Sprintf(" (line %d has a no-break space)", number)
		case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")) && !bytes.HasPrefix(text, []byte("{")):
			return fmt.Sprintf(" (line %d is indented with a tab)", number)
		}
	}
	return ""
}

// nodeConverter turns YAML nodes into Objects, lists and strings. It expands
// aliases and merge keys, and fails once the result has used up bytesLeft.
type nodeConverter struct{ bytesLeft int }

func (c *nodeConverter) value(node *yaml.Node, depth int) (any, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	if c.bytesLeft -= bytesPerValue + len(node.Value); c.bytesLeft < 0 {
		return nil, errAliases
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.value(node.Alias, depth+1)
	case yaml.MappingNode:
		return c.mapping(node, depth)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			if list[i], err = c.value(item, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		return scalar(node), nil
	}
}

func scalar(node *yaml.Node) any {
	switch node.ShortTag() {
	case "!!null":
		return nil
	case "!!binary":
		if decoded, ok := Base64([]byte(node.Value)); ok {
			return string(decoded)
		}
	}
	return node.Value
}

func (c *nodeConverter) mapping(node *yaml.Node, depth int) (Object, error) {
	object := make(Object, len(node.Content)/2)
	var merged []any
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("the key on line %d is not a string (a template that was not rendered?)", key.Line)
		}
		c.bytesLeft -= len(key.Value)
		value, err := c.value(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		switch list, isList := value.([]any); {
		case key.ShortTag() == "!!merge" && isList:
			merged = append(merged, list...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case object.Has(key.Value):
			return nil, fmt.Errorf("the key on line %d is repeated (two documents with no --- between them?)", key.Line)
		default:
			object[key.Value] = value
		}
	}
	for _, item := range merged {
		defaults, _ := item.(Object)
		for key, value := range defaults {
			if !object.Has(key) {
				object[key] = value
			}
		}
	}
	return object, nil
}
