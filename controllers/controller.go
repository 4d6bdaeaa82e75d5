package controllers

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	"kubeferry.dev/kubeferry/internal/notice"
)

const (
	// gatherTime lets a burst of news end up in one status.
	gatherTime = 50 * time.Millisecond
	// statusGap is the least time between two writes of one status.
	statusGap = time.Second
	// patience is how long a status waits for work in progress, before it shows that work as Pending.
	patience = 3 * time.Second
)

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

// reconciler writes the statuses of one kind.
type reconciler[T resource] struct {
	*Set
	name  string
	empty T
	kind  kind[T]
	// pacing maps a resource's key to its pace.
	pacing sync.Map
}

type pace struct {
	written, busySince time.Time
}

func (r *reconciler[T]) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	before := mirror.Clone(r.empty)
	if err := r.manager.GetClient().Get(ctx, req.NamespacedName, before); err != nil {
		r.pacing.Delete(req)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	after := mirror.Clone(before)
	verdict := r.kind.report(after)
	if verdict.unknown {
		return reconcile.Result{}, nil
	}
	changed := verdict.setOn(after)
	if wait := r.pace(req, verdict.busy, !equality.Semantic.DeepEqual(before, after)); wait != 0 || r.hub.Writer.DryRun {
		return reconcile.Result{RequeueAfter: max(wait, 0)}, nil
	}
	if err := r.manager.GetClient().Status().Update(ctx, after); apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return reconcile.Result{RequeueAfter: statusGap}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	if changed && verdict.announce {
		r.hub.Notices.Post(notice.Notice{To: notice.Ref(r.name, after), Warning: verdict.reason != v1alpha1.ReasonSuspended,
			About: notice.About(r.name, req.NamespacedName, after.GetResourceVersion()), Reason: verdict.reason, Message: verdict.message})
	}
	return reconcile.Result{}, nil
}

// pace returns how long a status must wait: zero if it is written now, and less if there is nothing to write.
func (r *reconciler[T]) pace(req reconcile.Request, busy, differs bool) time.Duration {
	held, _ := r.pacing.LoadOrStore(req, &pace{})
	p, _ := held.(*pace)
	now := time.Now()
	if !busy {
		p.busySince = time.Time{}
	} else if p.busySince.IsZero() {
		p.busySince = now
	}
	if !differs {
		return -1
	}
	if wait := max(p.written.Add(statusGap).Sub(now), p.busySince.Add(patience).Sub(now)); wait > 0 {
		return wait
	}
	p.written = now
	return 0
}
