// Package mirror keeps a live copy of one kind of object of one cluster.
//
// It differs from an informer in three ways that kubeferry needs. Payloads that
// nobody asked for are dropped as they arrive, so memory follows the work. Writes
// go through it, so the next decision sees them and their echo wakes nobody. And
// it says when it is not complete, so that "unknown" is never taken for "absent".
package mirror

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// Options say what a Mirror holds.
type Options struct {
	// Namespaces limits the mirror. Empty means the whole cluster.
	Namespaces []string
	// Selector limits the mirror by label.
	Selector labels.Selector
	// Fields limits it by field, such as to one name.
	Fields fields.Selector
	// ManagedFields keeps the record of who wrote what.
	ManagedFields bool
	// Keep picks the objects whose payload stays in memory. Nil keeps all.
	Keep func(client.Object) bool
	// MetadataOnly asks the server for nothing but metadata.
	MetadataOnly bool
	// Narrow makes a mirror that is forbidden the whole cluster watch, one by
	// one, the namespaces that Complete is asked about.
	Narrow bool
}

// Mirror is safe for concurrent use. The objects that it hands out are shared, and must not be changed.
type Mirror struct {
	client client.WithWatch
	kind   schema.GroupVersionKind
	opts   Options

	// Set before Run, and read without the lock.
	onChange []func(before, after client.Object)
	onState  []func()

	mu          sync.RWMutex
	objects     map[types.NamespacedName]client.Object
	indexes     []*Index
	byNamespace *Index
	scopes      map[string]*scope
	// launch starts a scope. It is nil unless Run is running.
	launch func(*scope)
}

// New returns a Mirror of a kind. One that c's scheme does not know is held as unstructured objects.
// It is for c's transport to end a watch that goes silent: see package watchdog.
func New(c client.WithWatch, kind schema.GroupVersionKind, opts Options) *Mirror {
	if len(opts.Namespaces) == 0 {
		opts.Namespaces = []string{corev1.NamespaceAll}
	}
	m := &Mirror{client: c, kind: kind, opts: opts, objects: map[types.NamespacedName]client.Object{}, scopes: map[string]*scope{}}
	for _, namespace := range opts.Namespaces {
		m.scopes[namespace] = &scope{mirror: m, namespace: namespace}
	}
	m.byNamespace = m.AddIndex(func(obj client.Object) []string { return []string{obj.GetNamespace()} })
	return m
}

// Kind returns the kind of the mirrored objects.
func (m *Mirror) Kind() schema.GroupVersionKind { return m.kind }

// OnChange calls f after each change; before or after is nil for an object
// that came or went. Calls may overlap and overtake each other, so f should
// only note what to look at again. It must be set before Run.
func (m *Mirror) OnChange(f func(before, after client.Object)) {
	m.onChange = append(m.onChange, f)
}

// OnState calls f whenever the answer of Complete may have changed. It must be set before Run.
func (m *Mirror) OnState(f func()) {
	m.onState = append(m.onState, f)
}

// Run keeps the mirror current until ctx ends.
func (m *Mirror) Run(ctx context.Context) {
	var running sync.WaitGroup
	m.mu.Lock()
	m.launch = func(s *scope) {
		ctx, cancel := context.WithCancel(ctx)
		s.stop = cancel
		running.Go(func() { s.run(ctx) })
	}
	for _, s := range m.scopes {
		m.launch(s)
	}
	m.mu.Unlock()

	<-ctx.Done()
	m.mu.Lock()
	m.launch = nil
	m.mu.Unlock()
	running.Wait()
}

// Complete returns nil if the mirror holds everything in a namespace, so that
// what it lacks is absent. Otherwise it says why not.
func (m *Mirror) Complete(namespace string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.scopeOf(namespace)
	if s == nil {
		return refusal.New(v1alpha1.ReasonNotWatched, "namespace %s is not watched; add it to --watch-namespaces", namespace)
	}
	if m.opts.Narrow && s.namespace != namespace && apierrors.IsForbidden(s.err) && m.launch != nil {
		s = &scope{mirror: m, namespace: namespace}
		m.scopes[namespace] = s
		m.launch(s)
	}
	return s.complete()
}

// FirstListEnded reports whether every first read has ended, well or badly.
func (m *Mirror) FirstListEnded() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, s := range m.scopes {
		if !s.listed && s.err == nil {
			return false
		}
	}
	return true
}

// HasSynced reports whether every first read has ended well, whatever has happened since.
func (m *Mirror) HasSynced() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, s := range m.scopes {
		if !s.listed {
			return false
		}
	}
	return true
}

// Err is Complete for all of the mirror's namespaces at once.
func (m *Mirror) Err() (err error) {
	for _, namespace := range m.opts.Namespaces {
		err = cmp.Or(err, m.Complete(namespace))
	}
	return err
}

// LastActivity returns when the quietest watch last heard from its server. It is zero before the first word.
func (m *Mirror) LastActivity() time.Time {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var quietest time.Time
	for _, s := range m.scopes {
		if heard := s.heard.Load(); heard != nil && (quietest.IsZero() || heard.Before(quietest)) {
			quietest = *heard
		}
	}
	return quietest
}

func (m *Mirror) scopeOf(namespace string) *scope {
	if s, ok := m.scopes[namespace]; ok {
		return s
	}
	return m.scopes[corev1.NamespaceAll]
}

func (s *scope) complete() error {
	switch {
	case s.err != nil:
		return fmt.Errorf("cannot watch %s objects: %w", s.mirror.kind.Kind, s.err)
	case !s.listed:
		return refusal.New(v1alpha1.ReasonPending, "the %s objects have not been read yet", s.mirror.kind.Kind)
	}
	return nil
}

// Get returns an object, or nil. Its payload may be missing: see Whole.
func (m *Mirror) Get(key types.NamespacedName) client.Object {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.objects[key]
}

// List returns every object, in no order.
func (m *Mirror) List() []client.Object {
	m.mu.RLock()
	defer m.mu.RUnlock()
	objects := make([]client.Object, 0, len(m.objects))
	for _, obj := range m.objects {
		objects = append(objects, obj)
	}
	return objects
}

// In returns the objects in a namespace, in no order.
func (m *Mirror) In(namespace string) []client.Object {
	return m.byNamespace.Get(namespace)
}

// change is one step of the mirror's content.
type change struct{ before, after client.Object }

// set stores obj under key, or removes what is there if obj is nil. The caller holds the lock.
func (m *Mirror) set(key types.NamespacedName, obj client.Object) change {
	before := m.objects[key]
	for _, index := range m.indexes {
		index.move(key, before, obj)
	}
	if obj == nil {
		delete(m.objects, key)
	} else {
		m.objects[key] = obj
	}
	return change{before, obj}
}

// edit runs f under the lock, and then announces the changes that it made.
func (m *Mirror) edit(f func() []change) {
	m.mu.Lock()
	changes := f()
	m.mu.Unlock()
	for _, c := range changes {
		for _, notify := range m.onChange {
			notify(c.before, c.after)
		}
	}
}

// Either returns the object of a change: the new one, or the old one if it is gone.
func Either(before, after client.Object) client.Object {
	if after != nil {
		return after
	}
	return before
}
