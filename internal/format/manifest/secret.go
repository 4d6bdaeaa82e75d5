package manifest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Objects returns the objects in documents. Lists and arrays are replaced by their items.
func Objects(documents []any) []Object {
	var objects []Object
	for _, document := range documents {
		switch document := document.(type) {
		case []any:
			objects = append(objects, Objects(document)...)
		case Object:
			itemKind, isList := strings.CutSuffix(document.String("kind"), "List")
			if !isList || !document.Has("items") {
				objects = append(objects, document)
				continue
			}
			for _, item := range Objects([]any{document["items"]}) {
				if itemKind != "" && item.String("kind") == "" { // The API server omits the kind of a list's items.
					item["kind"] = itemKind
				}
				objects = append(objects, item)
			}
		}
	}
	return objects
}

// Secret returns the name, namespace, labels, type and data of a Secret's
// manifest. As in the API server, stringData wins over data.
func Secret(object Object) (*corev1.Secret, error) {
	metadata := object.Object("metadata")
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: metadata.String("name"), Namespace: metadata.String("namespace"), Labels: map[string]string{}},
		Type:       corev1.SecretType(object.String("type")),
		Data:       map[string][]byte{},
	}
	if secret.Name == "" {
		return nil, errors.New("a Secret has no metadata.name; give it one")
	}
	labels := metadata.Object("labels")
	for key := range labels {
		secret.Labels[key] = labels.String(key)
	}
	for _, field := range []string{"data", "stringData"} {
		if err := readData(secret.Data, object, field); err != nil {
			return nil, fmt.Errorf("Secret %s: %w", strings.TrimPrefix(secret.Namespace+"/"+secret.Name, "/"), err)
		}
	}
	return secret, nil
}

func readData(into map[string][]byte, object Object, field string) error {
	values := object.Object(field)
	if values == nil && object[field] != nil {
		return fmt.Errorf("%s is not a mapping; write it as keys and values", field)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		text, isText := values[key].(string)
		if !isText && values[key] != nil {
			return fmt.Errorf("key %.100q of %s is not a string; start its value with |", key, field)
		}
		value := []byte(text)
		if field == "data" && strings.TrimSpace(text) != "" {
			var ok bool
			if value, ok = Base64(value); !ok {
				return fmt.Errorf("key %.100q of data is not valid base64; encode it again, or put plain text in stringData", key)
			}
		}
		into[key] = value
	}
	return nil
}
