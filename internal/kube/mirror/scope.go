package mirror

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// scope is one watch, of a namespace or of the whole cluster. It is the store that a reflector fills.
type scope struct {
	mirror    *Mirror
	namespace string
	heard     atomic.Pointer[time.Time]
	// listedAt belongs to the goroutine of run.
	listedAt time.Time

	// Guarded by the mirror's lock.
	stop    context.CancelFunc
	listed  bool
	err     error
	version string
}

// Add implements cache.ReflectorStore.
func (s *scope) Add(item any) error { return s.Update(item) }

// Update implements cache.ReflectorStore.
func (s *scope) Update(item any) error {
	return s.event(item, s.mirror.advance)
}

// Delete implements cache.ReflectorStore.
func (s *scope) Delete(item any) error {
	return s.event(item, func(obj client.Object) []change {
		key := client.ObjectKeyFromObject(obj)
		if held := s.mirror.objects[key]; held == nil || newer(held.GetResourceVersion(), obj.GetResourceVersion()) {
			return nil
		}
		return []change{s.mirror.set(key, nil)}
	})
}

// Resync implements cache.ReflectorStore.
func (*scope) Resync() error { return nil }

func (s *scope) event(item any, apply func(client.Object) []change) error {
	obj, ok := item.(client.Object)
	if !ok {
		return fmt.Errorf("the watch gave a %T", item)
	}
	s.mirror.edit(func() []change {
		if s.retired() {
			return nil
		}
		s.version = obj.GetResourceVersion()
		return apply(obj)
	})
	return nil
}

// Replace implements cache.ReflectorStore.
func (s *scope) Replace(items []any, version string) error {
	listed := make(map[types.NamespacedName]client.Object, len(items))
	for _, item := range items {
		obj, ok := item.(client.Object)
		if !ok {
			return fmt.Errorf("the list gave a %T", item)
		}
		listed[client.ObjectKeyFromObject(obj)] = obj
	}
	s.mirror.edit(func() []change {
		if s.retired() {
			return nil
		}
		changes := s.replace(listed, version)
		s.version = version
		if s.namespace == corev1.NamespaceAll {
			s.retireOthers()
		}
		return changes
	})
	// Only now, so that whoever finds the mirror complete also finds complete what OnChange has made of it.
	s.mirror.mu.Lock()
	s.listed, s.err, s.listedAt = true, nil, time.Now()
	s.mirror.mu.Unlock()
	s.announce()
	return nil
}

func (s *scope) replace(listed map[types.NamespacedName]client.Object, version string) []change {
	m := s.mirror
	// A write made while the list was under way is newer than the list, and
	// stays. That says nothing if the server's history has been wound back.
	rewound := s.version != "" && newer(s.version, version)
	ahead := func(held client.Object) bool { return !rewound && newer(held.GetResourceVersion(), version) }

	var changes []change
	for key, obj := range listed {
		held := m.objects[key]
		if held == nil || !ahead(held) && (held.GetResourceVersion() != obj.GetResourceVersion() || held.GetUID() != obj.GetUID()) {
			changes = append(changes, m.set(key, obj))
		}
	}
	// Changes are announced in their order, and what went last, so that a handover from one object to another has no gap.
	slices.SortFunc(changes, func(a, b change) int {
		order, _ := resourceversion.CompareResourceVersion(a.after.GetResourceVersion(), b.after.GetResourceVersion())
		return order
	})
	for key, held := range m.objects {
		if listed[key] == nil && (s.namespace == corev1.NamespaceAll || s.namespace == key.Namespace) && !ahead(held) {
			changes = append(changes, m.set(key, nil))
		}
	}
	return changes
}

// retireOthers stops the narrow watches that stood in for this one.
func (s *scope) retireOthers() {
	for namespace, other := range s.mirror.scopes {
		if other != s {
			other.stop()
			delete(s.mirror.scopes, namespace)
		}
	}
}

func (s *scope) retired() bool {
	return s.mirror.scopes[s.namespace] != s
}

// report records the result of a request, and announces it if it differs from the last.
func (s *scope) report(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return // The scope is being stopped, which is no news of the server.
	}
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		// Servers forget old versions as a matter of course, so this is nothing to warn anyone of.
		err = refusal.New(v1alpha1.ReasonPending, "they are being listed again")
	}
	s.mirror.mu.Lock()
	changed := (s.err == nil) != (err == nil) || err != nil && err.Error() != s.err.Error()
	s.err = err
	s.mirror.mu.Unlock()
	if changed {
		s.announce()
	}
}

func (s *scope) announce() {
	for _, notify := range s.mirror.onState {
		notify()
	}
}

// advance stores obj unless the mirror has it already, or a later version. The caller holds the lock.
func (m *Mirror) advance(obj client.Object) []change {
	key := client.ObjectKeyFromObject(obj)
	if held := m.objects[key]; held != nil && !newer(obj.GetResourceVersion(), held.GetResourceVersion()) {
		return nil
	}
	return []change{m.set(key, obj)}
}

// newer reports whether version a follows b. Where the two cannot be ordered, the later arrival wins.
func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	if err != nil {
		return a != b
	}
	return order > 0
}
