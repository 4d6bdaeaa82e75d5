package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// The bounds of the pause before a kind that is not served is asked for again.
const (
	minRediscover = 100 * time.Millisecond
	maxRediscover = 10 * time.Second
)

// view is a mirror of a kind that may come and go.
type view struct {
	side *side
	want schema.GroupVersionKind
	// open makes the mirror, once the kind is served. The index is optional.
	open    func(kube.Kind) (sight, error)
	changed func()
	hurry   chan struct{}

	mu  sync.RWMutex
	now sight
	err error
}

// sight is a view while its kind is served.
type sight struct {
	kind   kube.Kind
	mirror *mirror.Mirror
	// namespace is the one that the mirror is limited to, if any.
	namespace string
	index     *mirror.Index
}

func newView(s *side, want schema.GroupVersionKind, open func(kube.Kind) (sight, error), changed func()) *view {
	return &view{side: s, want: want, open: open, changed: changed, hurry: make(chan struct{}, 1), err: errUnread}
}

var errUnread = refusal.New(v1alpha1.ReasonPending, "it has not been read yet")

// see returns the last sight, which is empty if the kind is not served, and why it is not complete.
func (v *view) see() (sight, error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.now, v.err
}

// gap says why a mirror is not complete.
func (v *view) gap(now sight) error {
	switch err := now.mirror.Complete(now.namespace); {
	case err == nil:
		return nil
	case refusal.Is(err, v1alpha1.ReasonPending):
		return errUnread
	case apierrors.IsForbidden(err):
		return refusal.New(v1alpha1.ReasonNotAllowed, "the agent may not watch this in %s; %s: %v", v.side.name, v.side.remedy, err)
	default:
		return fmt.Errorf("in %s: %w", v.side.name, err)
	}
}

// expect has a kind that is not served asked for again soon.
func (v *view) expect() {
	select {
	case v.hurry <- struct{}{}:
	default:
	}
}

func (v *view) run(ctx context.Context) {
	for pause := minRediscover; ctx.Err() == nil; pause = min(2*pause, maxRediscover) {
		if now, err := v.discover(ctx); err != nil {
			_ = v.publish(sight{}, func() error { return err }) // It returns that very error.
		} else {
			v.follow(ctx, now)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		case <-v.hurry:
			pause = minRediscover / 2
		}
	}
}

func (v *view) discover(ctx context.Context) (sight, error) {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	kind, err := v.side.api.Discover(ctx, v.want)
	if errors.Is(err, kube.ErrNotServed) {
		return sight{}, refusal.New(v1alpha1.ReasonPending, "%s does not serve %s %s yet; sync or install its CRD, or check the entry",
			v.side.name, v.want.GroupKind(), v.want.Version)
	} else if err != nil {
		return sight{}, fmt.Errorf("in %s: %w", v.side.name, err)
	}
	return v.open(kind)
}

// follow returns when the server says that it has no such kind after all.
func (v *view) follow(ctx context.Context, now sight) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A mirror tells of its state after its changes, so a view is complete only once all of those are queued.
	refresh := func() {
		if apierrors.IsNotFound(v.publish(now, func() error { return v.gap(now) })) {
			cancel()
		}
	}
	now.mirror.OnState(refresh)
	refresh()
	now.mirror.Run(ctx)
}

// publish asks for the gap under the lock, so that of two calls that overlap the later answer stays. It returns the answer.
func (v *view) publish(now sight, gap func() error) error {
	v.mu.Lock()
	err := gap()
	same := err != nil && v.err != nil && err.Error() == v.err.Error()
	v.now, v.err = now, err
	v.mu.Unlock()
	if !same {
		v.changed()
	}
	return err
}

// within limits a mirror's options to one namespace, unless that is all of them.
func within(opts mirror.Options, kind kube.Kind, namespace string) sight {
	if !kind.Namespaced {
		namespace = metav1.NamespaceAll
	}
	opts.Namespaces = []string{namespace}
	return sight{kind: kind, namespace: namespace, mirror: mirror.New(kind.Client, kind.GroupVersionKind, opts)}
}
