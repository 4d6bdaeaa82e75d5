package kube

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
)

// kindClient is the client of a discovered kind. It replaces client-go's watch of unstructured objects, for two reasons. That watch
// parses each event several times, at three times the cost. And if the server hangs up, it returns an empty watch instead of an error.
type kindClient struct {
	client.WithWatch
	rest rest.Interface
	kind Kind
}

// Watch implements client.WithWatch.
func (c kindClient) Watch(ctx context.Context, list client.ObjectList, opts ...client.ListOption) (watch.Interface, error) {
	if _, ok := list.(*unstructured.UnstructuredList); !ok {
		return c.WithWatch.Watch(ctx, list, opts...)
	}
	options := new(client.ListOptions).ApplyOptions(opts)
	query := *options.AsListOptions()
	query.Watch = true
	body, err := c.rest.Get().AbsPath(apiPath(c.kind.GroupVersion())...).
		NamespaceIfScoped(options.Namespace, options.Namespace != metav1.NamespaceAll).Resource(c.kind.Resource).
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
