package controllers

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/fleet/hub"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/model/refusal"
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
	client  client.WithWatch
	hub     *hub.Hub
	queues  map[string]*atomic.Pointer[workqueue.TypedRateLimitingInterface[reconcile.Request]]
	mirrors []*mirror.Mirror
}

// NewSet returns a Set without controllers. They are added before the manager starts.
func NewSet(mgr manager.Manager, h *hub.Hub) (*Set, error) {
	c, err := client.NewWithWatch(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	return &Set{manager: mgr, client: c, hub: h, queues: map[string]*atomic.Pointer[workqueue.TypedRateLimitingInterface[reconcile.Request]]{}}, err
}

// Mirrors returns those of the resources, for the caller to run.
func (s *Set) Mirrors() []*mirror.Mirror { return s.mirrors }

// Synced reports whether every resource that existed at the start has been handed to its engine.
func (s *Set) Synced() bool {
	return !slices.ContainsFunc(s.mirrors, func(m *mirror.Mirror) bool { return !m.HasSynced() })
}

// Wake has a resource's status looked at again. It does not block.
func (s *Set) Wake(kind string, key types.NamespacedName) {
	if holder := s.queues[kind]; holder != nil {
		if queue := holder.Load(); queue != nil {
			(*queue).AddAfter(reconcile.Request{NamespacedName: key}, gatherTime)
		}
	}
}

func add[T resource](s *Set, name string, k kind[T]) error {
	gvk := v1alpha1.GroupVersion.WithKind(name)
	if _, err := s.client.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version); err != nil {
		return err
	}
	// Nothing is written through this mirror, so the changes to a resource come in order.
	resources := mirror.New(s.client, gvk, mirror.Options{Namespaces: s.hub.WatchNamespaces})
	resources.OnChange(func(before, after client.Object) {
		handOver(k, before, after)
		s.Wake(name, client.ObjectKeyFromObject(mirror.Either(before, after)))
	})
	resources.OnState(func() {
		if err := resources.Err(); refusal.Is(err, v1alpha1.ReasonFailed) {
			s.manager.GetLogger().Error(err, "Changes go unseen until the watch is back", "kind", name)
		}
	})
	s.mirrors = append(s.mirrors, resources)

	holder := &atomic.Pointer[workqueue.TypedRateLimitingInterface[reconcile.Request]]{}
	s.queues[name] = holder
	return builder.ControllerManagedBy(s.manager).Named(strings.ToLower(name)).
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			holder.Store(&queue)
			for _, early := range resources.List() {
				s.Wake(name, client.ObjectKeyFromObject(early))
			}
			return nil
		})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 4, ReconciliationTimeout: mirror.RequestTimeout,
			RateLimiter: work.NewBackoff[reconcile.Request](100*time.Millisecond, 30*time.Second),
		}).
		Complete(&reconciler[T]{Set: s, name: name, resources: resources, kind: k})
}

// handOver tells the engine of a change, unless it is only to the status or the metadata.
func handOver[T resource](k kind[T], before, after client.Object) {
	old, existed := before.(T)
	now, exists := after.(T)
	switch {
	case !exists:
		k.withdraw(old)
	case !existed || now.GetGeneration() != old.GetGeneration() || now.GetUID() != old.GetUID():
		k.declare(now)
	}
}
