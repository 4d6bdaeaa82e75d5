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

// watchedKinds are those of the outputs.
var watchedKinds = map[string]func() client.ObjectList{
	kindSecret:    func() client.ObjectList { return &corev1.SecretList{} },
	kindConfigMap: func() client.ObjectList { return &corev1.ConfigMapList{} },
}

// witness watches the clusters past the proxies, and holds each version of each output against what was promised.
type witness struct {
	mu sync.Mutex
	// promises are for the outputs that were right when the step began, and have been wanted ever since.
	promises map[place]*promise
	last     map[place]client.Object
	breaches []string
}

type promise struct {
	uid types.UID
	// allowed has each field that has been wanted throughout, with every value that it has been wanted with.
	allowed map[string]sets.Set[string]
}

// follow returns when ctx ends. A deletion that it misses while an API server restarts still shows, as a new UID.
func (w *witness) follow(ctx context.Context, c client.WithWatch, cluster int, kind string) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		stream, err := c.Watch(ctx, watchedKinds[kind]())
		if err != nil {
			return
		}
		defer stream.Stop()
		for event := range stream.ResultChan() {
			if obj, ok := event.Object.(client.Object); ok {
				w.see(place{cluster, kind, obj.GetNamespace(), obj.GetName()}, obj, event.Type == watch.Deleted)
			}
		}
	}, 50*time.Millisecond)
}

func (w *witness) see(at place, obj client.Object, deleted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.last[at] = obj
	p := w.promises[at]
	if p == nil {
		return
	}
	breach := func(format string, args ...any) {
		w.breaches = append(w.breaches, fmt.Sprintf("%s %s %s", time.Now().Format("15:04:05.000"), at, fmt.Sprintf(format, args...)))
	}
	if deleted || obj.GetUID() != p.uid {
		breach("was deleted while it was wanted")
		delete(w.promises, at)
		return
	}
	has := fieldsOf(obj)
	for field, allowed := range p.allowed {
		if value, ok := has[field]; !ok {
			breach("lost its %s", field)
		} else if !allowed.Has(value) {
			breach("had the %s set to %q, and not to one of %q", field, value, sets.List(allowed))
		}
	}
}

// hasSeen reports whether the watches have come as far as these versions.
func (w *witness) hasSeen(outputs map[place]client.Object) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for at, obj := range outputs {
		if last := w.last[at]; last == nil || last.GetResourceVersion() != obj.GetResourceVersion() {
			return false
		}
	}
	return true
}

// begin starts a step, from outputs that are as the model says.
func (w *witness) begin(outputs map[place]client.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.promises = map[place]*promise{}
	for at, obj := range outputs {
		p := &promise{uid: obj.GetUID(), allowed: map[string]sets.Set[string]{}}
		for field, value := range fieldsOf(obj) {
			p.allowed[field] = sets.New(value)
		}
		w.promises[at] = p
	}
}

// expect is told of each new model, before the edit that leads to it is made.
func (w *witness) expect(wanted map[place]fields) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for at, p := range w.promises {
		if wanted[at] == nil {
			delete(w.promises, at)
		}
		for field, allowed := range p.allowed {
			if value, ok := wanted[at][field]; ok {
				allowed.Insert(value)
			} else {
				delete(p.allowed, field)
			}
		}
	}
}

// excuse is for an output that the test itself is about to delete.
func (w *witness) excuse(at place) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.promises, at)
}

func (w *witness) testimony() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.breaches)
}
