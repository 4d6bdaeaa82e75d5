package change

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	_ "kubeferry.dev/kubeferry/test/seeded"
)

// foreignKey is the field that others add. No wanted object has it.
const foreignKey = "theirs"

// drawFields has few keys, so that two objects overlap, and some that a JSON pointer must escape.
func drawFields(t *rapid.T, depth int) map[string]any {
	fields := map[string]any{}
	for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b/c", "~1"}), 0, 3).Draw(t, "keys") {
		switch shape := rapid.IntRange(0, 4).Draw(t, "shape"); {
		case shape >= 2 && depth > 0:
			fields[key] = drawFields(t, depth-1)
		case shape == 1:
			fields[key] = []any{map[string]any{"name": rapid.SampledFrom([]string{"x", "y"}).Draw(t, "item")}}
		default:
			fields[key] = rapid.Int64Range(0, 2).Draw(t, "value")
		}
	}
	return fields
}

// walk visits every field outside a list, in order.
func walk(fields map[string]any, path []string, visit func(path []string, value any)) {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		here := append(slices.Clone(path), key)
		visit(here, fields[key])
		if branch, ok := fields[key].(map[string]any); ok {
			walk(branch, here, visit)
		}
	}
}

func fieldAt(obj *unstructured.Unstructured, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, path...)
	return value
}

func withSpec(spec map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
}

// revision is an object that was written as before, added to by others, and then merged with want.
type revision struct {
	before, want, merged *unstructured.Unstructured
	// foreign are the branches that others have added to.
	foreign [][]string
}

func drawRevision(t *rapid.T) revision {
	r := revision{before: withSpec(drawFields(t, 2)), want: withSpec(drawFields(t, 2))}
	r.merged = r.before.DeepCopy()
	walk(r.merged.Object, nil, func(path []string, value any) {
		if branch, ok := value.(map[string]any); ok && rapid.Bool().Draw(t, "foreign") {
			branch[foreignKey], r.foreign = true, append(r.foreign, path)
		}
	})
	mergeUnstructured(r.merged, r.want, pointersOf(r.before), true)
	return r
}

func TestMergeUnstructured(t *testing.T) {
	t.Run("the object holds what is wanted", rapid.MakeCheck(func(t *rapid.T) {
		r := drawRevision(t)
		assert.True(t, Holds(r.merged, r.want))
		walk(r.want.Object, nil, func(path []string, value any) {
			if _, branch := value.(map[string]any); branch {
				assert.IsType(t, value, fieldAt(r.merged, path...), path)
			} else {
				assert.Equal(t, value, fieldAt(r.merged, path...), path)
			}
		})
	}))

	t.Run("what was taken out is gone, but for branches that hold others' fields", rapid.MakeCheck(func(t *rapid.T) {
		r := drawRevision(t)
		walk(r.merged.Object, nil, func(path []string, value any) {
			branch, _ := value.(map[string]any)
			assert.True(t, fieldAt(r.want, path...) != nil || path[len(path)-1] == foreignKey || len(branch) > 0, path)
		})
	}))

	t.Run("others' fields stay in every branch that is still wanted", rapid.MakeCheck(func(t *rapid.T) {
		r := drawRevision(t)
		for _, path := range r.foreign {
			if _, wanted := fieldAt(r.want, path...).(map[string]any); wanted {
				assert.Equal(t, true, fieldAt(r.merged, append(path, foreignKey)...), "in %v, from %v to %v", path, r.before.Object, r.want.Object)
			}
		}
	}))

	t.Run("merging again changes nothing", rapid.MakeCheck(func(t *rapid.T) {
		r := drawRevision(t)
		again := r.merged.DeepCopy()
		assert.Equal(t, same, mergeUnstructured(again, r.want, pointersOf(r.want), rapid.Bool().Draw(t, "revised")))
		assert.Equal(t, r.merged, again)
	}))

	t.Run("a branch too large to record key by key can be emptied", func(t *testing.T) {
		large := map[string]any{}
		for i := range maxPointers + 1 {
			large[fmt.Sprint("key", i)] = "value"
		}
		obj, want := withSpec(large), withSpec(map[string]any{})
		pointers := pointersOf(obj)
		assert.LessOrEqual(t, len(pointers), maxPointers)
		mergeUnstructured(obj, want, pointers, true)
		assert.Nil(t, fieldAt(obj, "spec", "key0"))
	})
}
