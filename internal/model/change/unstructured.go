package change

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Objects of a kind that is only known at run time are merged field by field, with
// lists taken whole. The keys that are recorded for them are JSON pointers.

// maxPointers limits how many pointers are recorded. For a larger object, pointers to whole maps replace those to their fields.
const maxPointers = 256

var (
	escape   = strings.NewReplacer("~", "~0", "/", "~1")
	unescape = strings.NewReplacer("~1", "/", "~0", "~")
)

// contentOf returns the fields of obj that are neither its identity nor its metadata.
func contentOf(obj *unstructured.Unstructured) map[string]any {
	content := maps.Clone(obj.Object)
	delete(content, "apiVersion")
	delete(content, "kind")
	delete(content, "metadata")
	return content
}

// pointersOf returns the JSON pointers of obj's fields, as deep as maxPointers allows.
func pointersOf(obj *unstructured.Unstructured) (pointers []string) {
	content := contentOf(obj)
	for _, depth := range []int{8, 4, 2, 1} {
		pointers = appendPointers(nil, "", content, depth)
		if len(pointers) <= maxPointers {
			break
		}
	}
	return pointers
}

func appendPointers(pointers []string, prefix string, fields map[string]any, depth int) []string {
	for key, value := range fields {
		pointer := prefix + "/" + escape.Replace(key)
		switch branch, isBranch := value.(map[string]any); {
		case isBranch && len(branch) == 0:
			// A trailing slash says that kubeferry wrote the empty map, and none of the fields that others put in it.
			pointers = append(pointers, pointer+"/")
		case isBranch && depth > 1:
			pointers = appendPointers(pointers, pointer, branch, depth-1)
		default:
			pointers = append(pointers, pointer)
		}
	}
	return pointers
}

// mergeUnstructured removes from obj the fields that were written before, and sets those of want. It leaves
// obj alone if that has all of want already, unless revised says that want has changed since the last write.
func mergeUnstructured(obj, want *unstructured.Unstructured, before []string, revised bool) difference {
	if !revised && Holds(obj, want) {
		return same
	}
	original := contentOf(obj.DeepCopy())
	for _, pointer := range before {
		removePointer(obj.Object, want.Object, strings.Split(pointer, "/")[1:])
	}
	overlayFields(obj.Object, contentOf(want))
	return differsIf(!equality.Semantic.DeepEqual(original, contentOf(obj)))
}

// removePointer removes the field at path. It also removes each parent map that this leaves empty, unless want has that map.
func removePointer(fields, want map[string]any, path []string) {
	if len(path) == 0 {
		return
	}
	key := unescape.Replace(path[0])
	branch, isBranch := fields[key].(map[string]any)
	wanted, stillBranch := want[key].(map[string]any)
	switch {
	case len(path) == 1:
		delete(fields, key)
	case isBranch:
		removePointer(branch, wanted, path[1:])
		if len(branch) == 0 && !stillBranch {
			delete(fields, key)
		}
	}
}

func overlayFields(fields, want map[string]any) {
	for key, value := range want {
		wanted, wantsBranch := value.(map[string]any)
		if branch, isBranch := fields[key].(map[string]any); wantsBranch && isBranch {
			overlayFields(branch, wanted)
		} else {
			fields[key] = runtime.DeepCopyJSONValue(value)
		}
	}
}

// Holds reports whether obj has all the content of want. It may have more: defaults, and what others have added.
func Holds(obj, want *unstructured.Unstructured) bool {
	return holds("", obj.Object, contentOf(want))
}

// holds is Holds for one value. field is the value's key in its parent map, or "".
func holds(field string, have, want any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := have.(map[string]any)
		for key, value := range want {
			if !holds(key, fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		list, _ := have.([]any)
		// In a list of named items, ignore those that others have added, such as a sidecar.
		// An added subject of a binding is not ignored, because it gives someone a permission.
		allNamed := len(want) > 0 && !slices.ContainsFunc(want, func(item any) bool { return nameOf(item) == "" })
		if allNamed && field != "subjects" {
			list = slices.DeleteFunc(slices.Clone(list), func(item any) bool {
				return !slices.ContainsFunc(want, func(wanted any) bool { return nameOf(wanted) == nameOf(item) })
			})
		}
		return slices.EqualFunc(list, want, func(a, b any) bool { return holds("", a, b) })
	default:
		return equality.Semantic.DeepEqual(have, want)
	}
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}
