// Package events tells users what happened, in Events and in the log.
package events

import (
	"sync"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/lru"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// MaxMessage is the longest message that the Events API takes. A status holds none longer either.
const MaxMessage = 1024

// Event is one thing that happened.
type Event struct {
	// To is the resource whose Event it is.
	To corev1.ObjectReference
	// About tells apart the Events of one resource, which would otherwise be counted as repeats.
	About   corev1.ObjectReference
	Warning bool
	Reason  v1alpha1.Reason
	Message string
}

// Recorder records Events. A rule with a thousand targets must not make a thousand
// Events, so each resource has a budget for each reason. The log has them all.
type Recorder struct {
	recorder events.EventRecorder
	log      logr.Logger

	mu      sync.Mutex
	budgets *lru.Cache
}

// NewRecorder returns a Recorder. With a nil recorder it only logs.
func NewRecorder(recorder events.EventRecorder, log logr.Logger) *Recorder {
	return &Recorder{recorder: recorder, log: log, budgets: lru.New(4096)}
}

// Record records an Event. It does not block.
func (b *Recorder) Record(n Event) {
	b.log.Info(n.Message, "reason", n.Reason, "kind", n.To.Kind, "namespace", n.To.Namespace, "name", n.To.Name)
	if b.recorder == nil || !b.budget(n).Allow() {
		return
	}
	eventType := corev1.EventTypeNormal
	if n.Warning {
		eventType = corev1.EventTypeWarning
	}
	if n.About.Name == "" {
		b.recorder.Eventf(&n.To, nil, eventType, string(n.Reason), "Sync", "%s", Clip(n.Message, MaxMessage))
		return
	}
	b.recorder.Eventf(&n.To, &n.About, eventType, string(n.Reason), "Sync", "%s", Clip(n.Message, MaxMessage))
}

func (b *Recorder) budget(n Event) *rate.Limiter {
	type key struct {
		kind, namespace, name string
		reason                v1alpha1.Reason
	}
	k := key{n.To.Kind, n.To.Namespace, n.To.Name, n.Reason}
	b.mu.Lock()
	defer b.mu.Unlock()
	held, _ := b.budgets.Get(k)
	limiter, ok := held.(*rate.Limiter)
	if !ok {
		limiter = rate.NewLimiter(0.2, 25)
		b.budgets.Add(k, limiter)
	}
	return limiter
}

// Clip shortens a message to at most limit bytes, on a character's boundary.
func Clip(message string, limit int) string {
	const ellipsis = "…"
	if len(message) <= limit {
		return message
	}
	end := 0
	for i := range message {
		if i > limit-len(ellipsis) {
			break
		}
		end = i
	}
	return message[:end] + ellipsis
}

// Ref returns a reference to a resource of kubeferry's API.
func Ref(kind string, obj metav1.Object) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(),
	}
}

// About returns what tells one Event from another. The Events API ignores the
// message when it looks for repeats, so detail stands in for it.
func About(kind string, key types.NamespacedName, detail string) corev1.ObjectReference {
	return corev1.ObjectReference{Kind: kind, Namespace: key.Namespace, Name: key.Name, FieldPath: detail}
}
