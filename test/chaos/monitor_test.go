package chaos

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// watchedKinds are the kinds that outputs have.
var watchedKinds = map[string]func() client.ObjectList{
	kindSecret:    func() client.ObjectList { return &corev1.SecretList{} },
	kindConfigMap: func() client.ObjectList { return &corev1.ConfigMapList{} },
}

// monitor watches the clusters directly, bypassing the proxies, and checks every version of every output against its
// invariant.
type monitor struct {
	mu sync.Mutex
	// invariants has an entry for each output that was correct when the step began and has been expected ever since.
	invariants map[objectKey]*invariant
	last       map[objectKey]client.Object
	violations []string
}

// invariant is what must hold for one output during a step: it keeps its UID, and its fields have only allowed values.
type invariant struct {
	uid types.UID
	// allowed maps each field that has been expected throughout the step to every value that it has been expected to have.
	allowed map[string]sets.Set[string]
}

func newInvariant(obj client.Object) *invariant {
	inv := &invariant{uid: obj.GetUID(), allowed: map[string]sets.Set[string]{}}
	for field, value := range fieldsOf(obj) {
		inv.allowed[field] = sets.New(value)
	}
	return inv
}

// watchKind watches one kind until ctx ends. A deletion missed during an API server restart is still detected, as a new UID.
func (m *monitor) watchKind(ctx context.Context, c client.WithWatch, cluster int, kind string) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		stream, err := c.Watch(ctx, watchedKinds[kind]())
		if err != nil {
			return
		}
		defer stream.Stop()
		for event := range stream.ResultChan() {
			if obj, ok := event.Object.(client.Object); ok {
				m.observe(objectKey{cluster, kind, obj.GetNamespace(), obj.GetName()}, obj, event.Type == watch.Deleted)
			}
		}
	}, 50*time.Millisecond)
}

func (m *monitor) observe(id objectKey, obj client.Object, deleted bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.last[id] = obj
	inv := m.invariants[id]
	if inv == nil {
		return
	}
	report := func(format string, args ...any) {
		m.violations = append(m.violations, fmt.Sprintf("%s %s %s", time.Now().Format("15:04:05.000"), id, fmt.Sprintf(format, args...)))
	}
	if deleted || obj.GetUID() != inv.uid {
		report("was deleted although it was expected to exist")
		delete(m.invariants, id)
		return
	}
	has := fieldsOf(obj)
	for field, allowed := range inv.allowed {
		if value, ok := has[field]; !ok {
			report("lost its %s", field)
		} else if !allowed.Has(value) {
			report("had the %s set to %q, and not to one of %q", field, value, sets.List(allowed))
		}
	}
}

// hasSeen reports whether the monitor's watches have delivered these versions.
func (m *monitor) hasSeen(outputs map[objectKey]client.Object) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, obj := range outputs {
		if last := m.last[id]; last == nil || last.GetResourceVersion() != obj.GetResourceVersion() {
			return false
		}
	}
	return true
}

// reset starts a new step. The given outputs must match the expected ones.
func (m *monitor) reset(outputs map[objectKey]client.Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.invariants = map[objectKey]*invariant{}
	for id, obj := range outputs {
		m.invariants[id] = newInvariant(obj)
	}
}

// protect adds the invariant of an output that the test has just restored.
func (m *monitor) protect(id objectKey, obj client.Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.invariants[id] = newInvariant(obj)
}

// allowLabel lets a label have a value that the test is about to give it, on any output.
func (m *monitor) allowLabel(key, value string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, inv := range m.invariants {
		if allowed, ok := inv.allowed["label "+key]; ok {
			allowed.Insert(value)
		}
	}
}

// expect relaxes the invariants to allow new expected outputs. Call it before applying the edit that leads to them.
func (m *monitor) expect(expectedOutputs map[objectKey]fields) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, inv := range m.invariants {
		if expectedOutputs[id] == nil {
			delete(m.invariants, id)
		}
		for field, allowed := range inv.allowed {
			if value, ok := expectedOutputs[id][field]; ok {
				allowed.Insert(value)
			} else {
				delete(inv.allowed, field)
			}
		}
	}
}

// allowDeletion drops the invariant of an output that the test is about to delete.
func (m *monitor) allowDeletion(id objectKey) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.invariants, id)
}

func (m *monitor) recordedViolations() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.violations)
}
