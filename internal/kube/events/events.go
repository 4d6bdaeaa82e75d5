// Package events records Kubernetes Events, and logs each of them.
package events

import (
	"sync"
	"unicode/utf8"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/lru"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// MaxMessage is the longest message that the Events API accepts, in bytes. Status messages have the same limit.
const MaxMessage = 1024

// Event is an Event to record.
type Event struct {
	// To is the object that the Event is recorded on.
	To corev1.ObjectReference
	// About is the related object. Without it, different Events with the same reason are merged into one series.
	About   corev1.ObjectReference
	Warning bool
	Reason  v1alpha1.Reason
	Message string
}

// Recorder records Events. They are rate-limited for each object and reason, so that a rule with a thousand targets
// does not create a thousand Events. The log is not limited.
type Recorder struct {
	recorder events.EventRecorder
	log      logr.Logger

	mu       sync.Mutex
	limiters *lru.Cache
}

// NewRecorder returns a Recorder. With a nil recorder it only logs.
func NewRecorder(recorder events.EventRecorder, log logr.Logger) *Recorder {
	return &Recorder{recorder: recorder, log: log, limiters: lru.New(4096)}
}

// Record records an Event. It does not block.
func (r *Recorder) Record(event Event) {
	r.log.Info(event.Message, "reason", event.Reason, "kind", event.To.Kind, "namespace", event.To.Namespace, "name", event.To.Name)
	if r.recorder == nil || !r.limiter(event).Allow() {
		return
	}
	eventType := corev1.EventTypeNormal
	if event.Warning {
		eventType = corev1.EventTypeWarning
	}
	var related runtime.Object
	if event.About.Name != "" {
		related = &event.About
	}
	r.recorder.Eventf(&event.To, related, eventType, string(event.Reason), "Sync", "%s", Clip(event.Message, MaxMessage))
}

func (r *Recorder) limiter(event Event) *rate.Limiter {
	type key struct {
		kind, namespace, name string
		reason                v1alpha1.Reason
	}
	k := key{event.To.Kind, event.To.Namespace, event.To.Name, event.Reason}
	r.mu.Lock()
	defer r.mu.Unlock()
	cached, _ := r.limiters.Get(k)
	limiter, ok := cached.(*rate.Limiter)
	if !ok {
		limiter = rate.NewLimiter(0.2, 25)
		r.limiters.Add(k, limiter)
	}
	return limiter
}

// Clip shortens a message to at most limit bytes, without splitting a character.
func Clip(message string, limit int) string {
	const ellipsis = "…"
	if len(message) <= limit {
		return message
	}
	end := max(limit-len(ellipsis), 0)
	for end > 0 && !utf8.RuneStart(message[end]) {
		end--
	}
	return message[:end] + ellipsis
}

// Ref returns a reference to a resource of kubeferry's API.
func Ref(kind string, obj metav1.Object) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(),
	}
}

// About returns a value for Event.About. The Events API ignores the message when it merges repeated Events, so pass a
// different detail for each Event that should stay separate.
func About(kind string, key types.NamespacedName, detail string) corev1.ObjectReference {
	return corev1.ObjectReference{Kind: kind, Namespace: key.Namespace, Name: key.Name, FieldPath: detail}
}
