package work

// turns is the order of a queue in which namespaces take turns, one key each. The keys of one namespace stay in the
// order in which they were added. It implements workqueue.Queue, so the workqueue's lock guards it.
type turns[K comparable] struct {
	namespaceOf func(K) string
	// order has each namespace that has keys waiting, once. The first is next.
	order   []string
	waiting map[string][]K
	length  int
}

func (t *turns[K]) Push(key K) {
	namespace := t.namespaceOf(key)
	if len(t.waiting[namespace]) == 0 {
		t.order = append(t.order, namespace)
	}
	t.waiting[namespace] = append(t.waiting[namespace], key)
	t.length++
}

func (t *turns[K]) Pop() K {
	namespace := t.order[0]
	t.order = t.order[1:]
	keys := t.waiting[namespace]
	if len(keys) == 1 {
		delete(t.waiting, namespace)
	} else {
		t.waiting[namespace], t.order = keys[1:], append(t.order, namespace)
	}
	t.length--
	return keys[0]
}

func (t *turns[K]) Len() int { return t.length }

// Touch does nothing: a key that is added again keeps its place.
func (*turns[K]) Touch(K) {}
