package simulated

import (
	"errors"
	"slices"
	"strconv"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const namespaces = "namespaces"

// kinds has the kind of each resource that is served.
var kinds = map[string]schema.GroupVersionKind{
	namespaces:        corev1.SchemeGroupVersion.WithKind("Namespace"),
	"secrets":         corev1.SchemeGroupVersion.WithKind("Secret"),
	"configmaps":      corev1.SchemeGroupVersion.WithKind("ConfigMap"),
	"serviceaccounts": corev1.SchemeGroupVersion.WithKind("ServiceAccount"),
	"roles":           rbacv1.SchemeGroupVersion.WithKind("Role"),
	"rolebindings":    rbacv1.SchemeGroupVersion.WithKind("RoleBinding"),
	"deployments":     appsv1.SchemeGroupVersion.WithKind("Deployment"),
	"statefulsets":    appsv1.SchemeGroupVersion.WithKind("StatefulSet"),
	"daemonsets":      appsv1.SchemeGroupVersion.WithKind("DaemonSet"),
}

// Ref names an object, such as {"secrets", "default", "db"}. Without a name it stands for a collection.
type Ref struct {
	Resource, Namespace, Name string
}

// Request is one request that a cluster has received.
type Request struct {
	// Verb is the RBAC verb, such as list.
	Verb string
	Ref
}

// Probe is the request with which the operator probes a cluster.
var Probe = Request{Verb: "get", Ref: Ref{Resource: namespaces, Name: metav1.NamespaceSystem}}

// Cluster is the state of one API server. It is safe for concurrent use.
type Cluster struct {
	// Server is its URL.
	Server string

	mu sync.Mutex
	// objects are never changed once they are stored.
	objects map[Ref]client.Object
	// writes has every write in order. The resource version of writes[i] is i+1.
	writes []write
	// written is closed and replaced at each write.
	written  chan struct{}
	requests []Request
	// toThrottle is zero unless ThrottleNext waits for a request.
	toThrottle Request
}

type write struct {
	Ref
	event  watch.EventType
	object client.Object
}

func newCluster(server string) *Cluster {
	c := &Cluster{Server: server, objects: map[Ref]client.Object{}, written: make(chan struct{})}
	for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem} {
		// The cluster is empty, so this cannot fail.
		_ = c.create(Ref{Resource: namespaces, Name: name}, &corev1.Namespace{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}},
			Status:     corev1.NamespaceStatus{Phase: corev1.NamespaceActive},
		})
	}
	return c
}

// Get returns an object, which must not be changed, or nil. It does not count as a request.
func (c *Cluster) Get(ref Ref) client.Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.objects[ref]
}

// Requests returns the requests so far, oldest first.
func (c *Cluster) Requests() []Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.requests)
}

// ThrottleNext makes the cluster answer the next such request with a 429, and a Retry-After of one second.
func (c *Cluster) ThrottleNext(request Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.toThrottle = request
}

// admit records a request, and reports whether it is served and not throttled.
func (c *Cluster) admit(request Request) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests = append(c.requests, request)
	if request == c.toThrottle {
		c.toThrottle = Request{}
		return false
	}
	return true
}

func (c *Cluster) create(ref Ref, obj client.Object) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if namespace := (Ref{Resource: namespaces, Name: ref.Namespace}); ref.Namespace != "" && c.objects[namespace] == nil {
		return notFound(namespace)
	}
	if c.objects[ref] != nil {
		return apierrors.NewAlreadyExists(ref.groupResource(), ref.Name)
	}
	obj.SetUID(uuid.NewUUID())
	obj.SetCreationTimestamp(metav1.Now())
	c.store(write{ref, watch.Added, obj})
	return nil
}

func (c *Cluster) update(ref Ref, obj client.Object) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.objects[ref]
	if old == nil {
		return notFound(ref)
	}
	if version := obj.GetResourceVersion(); version != "" && version != old.GetResourceVersion() {
		return apierrors.NewConflict(ref.groupResource(), ref.Name, errors.New("the object has been modified"))
	}
	obj.SetUID(old.GetUID())
	obj.SetCreationTimestamp(old.GetCreationTimestamp())
	c.store(write{ref, watch.Modified, obj})
	return nil
}

// store is called with the lock held.
func (c *Cluster) store(w write) {
	w.object.GetObjectKind().SetGroupVersionKind(kinds[w.Resource])
	w.object.SetNamespace(w.Namespace)
	w.object.SetResourceVersion(strconv.Itoa(len(c.writes) + 1))
	c.objects[w.Ref], c.writes = w.object, append(c.writes, w)
	close(c.written)
	c.written = make(chan struct{})
}

// snapshot returns every object as if it had just been added, and the current resource version.
func (c *Cluster) snapshot() (objects []write, version int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.writes {
		if c.objects[w.Ref] == w.object {
			objects = append(objects, write{w.Ref, watch.Added, w.object})
		}
	}
	return objects, len(c.writes)
}

// writesAfter returns the writes after a resource version, and a channel that is closed at the next one.
func (c *Cluster) writesAfter(version int) ([]write, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writes[min(version, len(c.writes)):], c.written
}

func (r Ref) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: kinds[r.Resource].Group, Resource: r.Resource}
}

func notFound(ref Ref) error { return apierrors.NewNotFound(ref.groupResource(), ref.Name) }
