package agent

import (
	"context"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/json"

	"kubeferry.dev/kubeferry/internal/kube"
)

// watcher is the client of one kind, with a watch that parses each event once. client-go's parses it
// again at each of its layers, at three times the cost, and takes a server that hangs up for one with nothing to say.
type watcher struct {
	client.WithWatch
	rest rest.Interface
	kind kube.Kind
}

// Watch gives unstructured objects.
func (w watcher) Watch(ctx context.Context, _ client.ObjectList, opts ...client.ListOption) (watch.Interface, error) {
	options := new(client.ListOptions).ApplyOptions(opts)
	query := *options.AsListOptions()
	query.Watch = true
	root := "apis"
	if w.kind.Group == "" {
		root = "api"
	}
	body, err := w.rest.Get().AbsPath(root, w.kind.Group, w.kind.Version).
		NamespaceIfScoped(options.Namespace, options.Namespace != metav1.NamespaceAll).Resource(w.kind.Resource).
		SpecificallyVersionedParams(&query, metav1.ParameterCodec, metav1.SchemeGroupVersion).
		SetHeader("Accept", runtime.ContentTypeJSON).Stream(ctx)
	if err != nil {
		return nil, err
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcher(eventDecoder{body, json.NewDecoderCaseSensitivePreserveInts(body)}, reporter), nil
}

// eventDecoder is a watch.Decoder.
type eventDecoder struct {
	body    io.Closer
	decoder json.Decoder
}

func (e eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object map[string]any  `json:"object"`
	}
	err := e.decoder.Decode(&event)
	return event.Type, &unstructured.Unstructured{Object: event.Object}, err
}

func (e eventDecoder) Close() { _ = e.body.Close() }
