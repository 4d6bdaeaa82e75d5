package mirror

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Index finds a mirror's objects by values that are derived from them.
type Index struct {
	mirror *Mirror
	values func(client.Object) []string
	keys   map[string]sets.Set[types.NamespacedName]
}

// AddIndex indexes the objects by a pure function. It must be called before Run.
func (m *Mirror) AddIndex(values func(client.Object) []string) *Index {
	index := &Index{mirror: m, values: values, keys: map[string]sets.Set[types.NamespacedName]{}}
	m.indexes = append(m.indexes, index)
	return index
}

// Get returns the objects that are indexed under a value, in no order.
func (i *Index) Get(value string) []client.Object {
	i.mirror.mu.RLock()
	defer i.mirror.mu.RUnlock()
	objects := make([]client.Object, 0, len(i.keys[value]))
	for key := range i.keys[value] {
		objects = append(objects, i.mirror.objects[key])
	}
	return objects
}

func (i *Index) update(key types.NamespacedName, before, after client.Object) {
	if before != nil {
		for _, value := range i.values(before) {
			if i.keys[value].Delete(key).Len() == 0 {
				delete(i.keys, value)
			}
		}
	}
	if after != nil {
		for _, value := range i.values(after) {
			if i.keys[value] == nil {
				i.keys[value] = sets.New[types.NamespacedName]()
			}
			i.keys[value].Insert(key)
		}
	}
}
