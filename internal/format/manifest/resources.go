package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Resources returns the objects in UTF-8 YAML or JSON as kubectl reads them, with their
// numbers and booleans. Lists are replaced by their items. maxValues is as for Documents.
func Resources(text []byte, maxValues int) (objects []*unstructured.Unstructured, err error) {
	// kubectl's decoder has no limits, and its errors quote the input.
	if _, err := Documents(text, maxValues); err != nil {
		return nil, err
	}
	const bytesToDetectJSON = 4096
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), bytesToDetectJSON)
	for number := 1; ; number++ {
		var document runtime.RawExtension
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("document %d is not valid YAML or JSON", number)
		}
		if len(document.Raw) == 0 {
			continue
		}
		found := resourcesIn(document.Raw)
		if found == nil {
			return nil, fmt.Errorf("document %d is not a manifest; each object needs apiVersion, kind and metadata.name", number)
		}
		objects = append(objects, found...)
	}
}

// resourcesIn returns nil if a JSON document is neither an object with a kind and a name, nor a List of such objects.
func resourcesIn(document []byte) []*unstructured.Unstructured {
	decoded, _, _ := unstructured.UnstructuredJSONScheme.Decode(document, nil, nil)
	objects := []*unstructured.Unstructured{}
	switch decoded := decoded.(type) {
	case *unstructured.Unstructured:
		objects = append(objects, decoded)
	case *unstructured.UnstructuredList:
		for i := range decoded.Items {
			objects = append(objects, &decoded.Items[i])
		}
	default:
		return nil
	}
	for _, obj := range objects {
		if obj.GetAPIVersion() == "" || obj.GetKind() == "" || obj.GetName() == "" {
			return nil
		}
	}
	return objects
}
