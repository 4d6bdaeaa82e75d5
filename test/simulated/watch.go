package simulated

import (
	"net/http"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	restwatch "k8s.io/client-go/rest/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// bookmarkInterval is that of a real API server. Without bookmarks, the operator would restart an idle watch.
const bookmarkInterval = time.Minute

// watch sends events until the client hangs up. It sends none for an object that stops matching the selector.
func (e *exchange) watch() error {
	bookmark, err := newObject[client.Object](kinds[e.Resource])
	if err != nil {
		return err
	}
	stream := e.format.StreamSerializer
	encoder := restwatch.NewEncoder(streaming.NewEncoder(stream.NewFrameWriter(e.out), stream.Serializer), e.format.Serializer)
	send := func(event watch.EventType, obj client.Object) {
		_ = encoder.Encode(&watch.Event{Type: event, Object: e.view(obj)}) // It fails only if the client has gone.
	}
	sendSelected := func(writes []write) {
		for _, w := range writes {
			if e.selects(w) {
				send(w.event, w.object)
			}
		}
	}
	sendBookmark := func(version int, annotations map[string]string) {
		bookmark.SetResourceVersion(strconv.Itoa(version))
		bookmark.SetAnnotations(annotations)
		send(watch.Bookmark, bookmark)
	}

	query := e.in.URL.Query()
	streamsList := query.Get("sendInitialEvents") == "true"
	version, _ := strconv.Atoi(query.Get("resourceVersion"))
	if version <= 0 || streamsList {
		var existing []write
		existing, version = e.cluster.snapshot()
		sendSelected(existing)
	}
	if streamsList {
		sendBookmark(version, map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	}
	for {
		writes, written := e.cluster.writesAfter(version)
		sendSelected(writes)
		version += len(writes)
		_ = http.NewResponseController(e.out).Flush()
		select {
		case <-e.in.Context().Done():
			return nil
		case <-written:
		case <-time.After(bookmarkInterval):
			if query.Get("allowWatchBookmarks") == "true" {
				sendBookmark(version, nil)
			}
		}
	}
}
