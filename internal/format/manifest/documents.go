package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 100
	// maxGrowth is how many bytes aliases may add to the input.
	maxGrowth = 8 << 20
	// valueCost is what one value counts for, beside its text.
	valueCost = 32
)

var (
	errTooDeep = fmt.Errorf("it nests deeper than the limit of %d levels", maxDepth)
	errAliases = fmt.Errorf("its YAML aliases expand by more than the limit of %d MiB", maxGrowth>>20)
	lineNumber = regexp.MustCompile(`^yaml: (line \d+):`)
	// commentLine cannot be part of a JSON string, which has no line breaks.
	commentLine = regexp.MustCompile(`(?m)^[ \t]*(//|#).*`)
)

// Object is a YAML or JSON mapping. Its values are Objects, lists ([]any),
// strings and nil: a scalar stays as it was spelled, so that a name such as
// 1.10 or "no" survives.
type Object map[string]any

// String returns the scalar at key, less the spaces around it.
func (o Object) String(key string) string {
	value, _ := o[key].(string)
	return strings.TrimSpace(value)
}

// Object returns the mapping at key, or nil.
func (o Object) Object(key string) Object {
	value, _ := o[key].(Object)
	return value
}

// Has reports whether key is present, if only with a null.
func (o Object) Has(key string) bool {
	_, ok := o[key]
	return ok
}

// Documents parses UTF-8 text into its documents, leaving out empty ones. Text
// with more than about maxValues values is refused before it is parsed, because
// a parsed value takes a hundred times the room of its shortest spelling.
func Documents(text []byte, maxValues int) ([]any, error) {
	values := 0
	for _, mark := range []string{",", ":", "[", "{", "?", "- ", "-\t", "-\n", "-\r"} {
		values += bytes.Count(text, []byte(mark))
	}
	if values > maxValues {
		return nil, fmt.Errorf("it holds more than the limit of %d values", maxValues)
	}
	if documents, ok := jsonDocuments(text); ok {
		return documents, nil
	}
	return yamlDocuments(text, len(text)+2*valueCost*values+maxGrowth)
}

// jsonDocuments reads the JSON that is not YAML: values one after another, as
// jq prints them, lines of // comments, and escaped surrogate pairs. It leaves it
// to the YAML parser to explain a fault.
func jsonDocuments(text []byte) ([]any, bool) {
	start := bytes.TrimSpace(text)
	if len(start) == 0 || !bytes.ContainsAny(start[:1], "{[/") {
		return nil, false
	}
	if !json.Valid(text) {
		text = commentLine.ReplaceAll(text, nil)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var documents []any
	for {
		var raw any
		if err := decoder.Decode(&raw); err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		document, ok := fromJSON(raw, 0)
		if !ok {
			return nil, false
		}
		if document != nil {
			documents = append(documents, document)
		}
	}
}

func fromJSON(value any, depth int) (_ any, ok bool) {
	if depth > maxDepth {
		return nil, false
	}
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			if value[key], ok = fromJSON(item, depth+1); !ok {
				return nil, false
			}
		}
		return Object(value), true
	case []any:
		for i, item := range value {
			if value[i], ok = fromJSON(item, depth+1); !ok {
				return nil, false
			}
		}
		return value, true
	case nil:
		return nil, true
	default:
		return fmt.Sprint(value), true
	}
}

func yamlDocuments(text []byte, budget int) ([]any, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	expansion := expansion{budget: budget}
	var documents []any
	for {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxError(err, text)
		}
		for _, node := range root.Content {
			document, err := expansion.value(node, 0)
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
	return errors.New(message + pasteDamage(text))
}

// pasteDamage names the first thing that an editor or a web page may have added, and that is hard to see.
func pasteDamage(text []byte) string {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		switch {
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

// expansion resolves aliases and merge keys until its budget of bytes is spent.
type expansion struct{ budget int }

func (e *expansion) value(node *yaml.Node, depth int) (any, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	if e.budget -= valueCost + len(node.Value); e.budget < 0 {
		return nil, errAliases
	}
	switch node.Kind {
	case yaml.AliasNode:
		return e.value(node.Alias, depth+1)
	case yaml.MappingNode:
		return e.mapping(node, depth)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			if list[i], err = e.value(item, depth+1); err != nil {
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

func (e *expansion) mapping(node *yaml.Node, depth int) (Object, error) {
	object := make(Object, len(node.Content)/2)
	var merged []any
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("the key on line %d is not a plain name, as if a template had not been rendered", key.Line)
		}
		e.budget -= len(key.Value)
		value, err := e.value(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		switch list, isList := value.([]any); {
		case key.ShortTag() == "!!merge" && isList:
			merged = append(merged, list...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case object.Has(key.Value):
			return nil, fmt.Errorf("the key on line %d is repeated, as if two documents had no --- between them", key.Line)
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
