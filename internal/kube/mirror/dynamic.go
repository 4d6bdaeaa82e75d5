package mirror

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// The bounds of the backoff between two discovery requests for a kind that is not served.
const (
	minRediscover = 100 * time.Millisecond
	maxRediscover = 10 * time.Second
)

// DynamicOptions say what a Dynamic holds, and whom it notifies.
type DynamicOptions struct {
	// For returns the mirror's options once the kind has been discovered. Namespaces is ignored for a cluster-scoped kind.
	For func(kube.Kind) (Options, error)
	// Index is passed to Mirror.AddIndex. It may be nil.
	Index func(client.Object) []string
	// OnChange is passed to Mirror.OnChange.
	OnChange func(before, after client.Object)
	// OnState is called whenever Current, or its Err, may have changed.
	OnState func()
}

// Dynamic mirrors a kind that is known only at run time. It waits for the server to serve the kind, and
// starts a new Mirror when the kind is removed and installed again, or changes version. It is safe for concurrent use.
type Dynamic struct {
	api     *kube.API
	kind    schema.GroupVersionKind
	opts    DynamicOptions
	retry   chan struct{}
	current atomic.Pointer[Discovered]
}

// Discovered is the result of a Dynamic's last discovery. Mirror and Index are nil unless that succeeded.
type Discovered struct {
	Kind   kube.Kind
	Mirror *Mirror
	Index  *Index
	err    error
}

// Err returns nil if the mirror is complete. Otherwise it returns the mirror's error, or why there
// is no mirror: a Pending refusal before the first discovery, kube.ErrNotServed, or another failure.
func (d *Discovered) Err() error {
	if d.Mirror == nil {
		return d.err
	}
	return d.Mirror.Err()
}

// NewDynamic returns a Dynamic that is not running yet. If kind has no version, the server's preferred one is used.
func NewDynamic(api *kube.API, kind schema.GroupVersionKind, opts DynamicOptions) *Dynamic {
	d := &Dynamic{api: api, kind: kind, opts: opts, retry: make(chan struct{}, 1)}
	d.current.Store(&Discovered{err: refusal.New(v1alpha1.ReasonPending, "%s has not been read yet", kind.GroupKind())})
	return d
}

// Current returns the result of the last discovery. It is never nil.
func (d *Dynamic) Current() *Discovered { return d.current.Load() }

// RetryDiscovery resets the backoff, for a caller that knows that a CRD has just been installed.
func (d *Dynamic) RetryDiscovery() {
	select {
	case d.retry <- struct{}{}:
	default:
	}
}

// Run discovers and mirrors the kind until ctx ends.
func (d *Dynamic) Run(ctx context.Context) {
	for delay := minRediscover; ctx.Err() == nil; delay = min(2*delay, maxRediscover) {
		found := d.discover(ctx)
		last := d.current.Swap(found)
		if found.err == nil || !sameError(found.err, last.err) {
			d.opts.OnState()
		}
		if found.Mirror != nil {
			d.runUntilNotFound(ctx, found.Mirror)
			if found.Mirror.HasSynced() {
				delay = minRediscover
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		case <-d.retry:
			delay = minRediscover / 2 // The loop doubles it.
		}
	}
}

func (d *Dynamic) discover(ctx context.Context) *Discovered {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	kind, err := d.api.Discover(ctx, d.kind)
	if err != nil {
		return &Discovered{err: err}
	}
	opts, err := d.opts.For(kind)
	if err != nil {
		return &Discovered{err: err}
	}
	if !kind.Namespaced {
		opts.Namespaces = nil
	}
	found := &Discovered{Kind: kind, Mirror: New(kind.Client, kind.GroupVersionKind, opts)}
	if d.opts.Index != nil {
		found.Index = found.Mirror.AddIndex(d.opts.Index)
	}
	found.Mirror.OnChange(d.opts.OnChange)
	return found
}

// runUntilNotFound runs m until ctx ends or the server answers 404, which means that it no longer serves this version of the kind.
func (d *Dynamic) runUntilNotFound(ctx context.Context, m *Mirror) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m.OnState(func() {
		d.opts.OnState()
		if apierrors.IsNotFound(m.Err()) {
			cancel()
		}
	})
	m.Run(ctx)
}
