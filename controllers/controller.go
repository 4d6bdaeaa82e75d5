package controllers

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/hub"
	"kubeferry.dev/kubeferry/internal/mirror"
)

// gatherTime lets a burst of news end up in one status.
const gatherTime = 50 * time.Millisecond

// resource is a kind of this API.
type resource interface {
	client.Object
	Observed() *v1alpha1.Observed
}

// kind is what differs from one controller to the next.
type kind[T resource] interface {
	// declare hands a new or changed spec to the engine, and withdraw a deleted one.
	declare(T)
	withdraw(T)
	// report fills in the status, except for the condition, which it returns.
	report(T) verdict
}

// Set is all the controllers.
type Set struct {
	manager manager.Manager
	hub     *hub.Hub
	queues  map[string]*atomic.Pointer[workqueue.TypedRateLimitingInterface[reconcile.Request]]
	synced  []toolscache.InformerSynced
}

// NewSet returns a Set without controllers. They are added before the manager starts.
func NewSet(mgr manager.Manager, h *hub.Hub) *Set {
	return &Set{manager: mgr, hub: h, queues: map[string]*atomic.Pointer[workqueue.TypedRateLimitingInterface[reconcile.Request]]{}}
}

// Synced reports whether every resource that existed at the start has been handed to its engine.
func (s *Set) Synced() bool {
	return !slices.ContainsFunc(s.synced, func(synced toolscache.InformerSynced) bool { return !synced() })
}

// Wake has a resource's status looked at again. It does not block.
func (s *Set) Wake(kind string, key types.NamespacedName) {
	if holder := s.queues[kind]; holder != nil {
		if queue := holder.Load(); queue != nil {
			(*queue).AddAfter(reconcile.Request{NamespacedName: key}, gatherTime)
		}
	}
}

func add[T resource](ctx context.Context, s *Set, name string, empty T, k kind[T]) error {
	informer, err := s.manager.GetCache().GetInformer(ctx, empty)
	if err != nil {
		return err
	}
	handler, err := informer.AddEventHandler(specHandler(k))
	if err != nil {
		return err
	}
	s.synced = append(s.synced, handler.HasSynced)

	holder := &atomic.Pointer[workqueue.TypedRateLimitingInterface[reconcile.Request]]{}
	s.queues[name] = holder
	return builder.ControllerManagedBy(s.manager).Named(strings.ToLower(name)).For(empty).
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			holder.Store(&queue)
			return nil
		})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 4, ReconciliationTimeout: mirror.RequestTimeout,
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, 30*time.Second),
		}).
		Complete(&reconciler[T]{Set: s, name: name, empty: empty, kind: k})
}

func specHandler[T resource](k kind[T]) toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) {
			if added, ok := obj.(T); ok {
				k.declare(added)
			}
		},
		UpdateFunc: func(oldObj, newObj any) {
			before, _ := oldObj.(T)
			if after, ok := newObj.(T); ok && (after.GetGeneration() != before.GetGeneration() || after.GetUID() != before.GetUID()) {
				k.declare(after)
			}
		},
		DeleteFunc: func(obj any) {
			if missed, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
				obj = missed.Obj
			}
			if deleted, ok := obj.(T); ok {
				k.withdraw(deleted)
			}
		},
	}
}
