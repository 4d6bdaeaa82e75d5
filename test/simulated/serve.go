package simulated

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/kube"
)

var codecs = serializer.NewCodecFactory(kube.Scheme)

// exchange is one request and its response.
type exchange struct {
	Request
	cluster *Cluster
	in      *http.Request
	out     http.ResponseWriter

	format       runtime.SerializerInfo
	metadataOnly bool
	selector     labels.Selector
}

func (c *Cluster) handler() http.Handler {
	mux := http.NewServeMux()
	for _, group := range []string{"/api/v1", "/apis/{group}/v1"} {
		for _, collection := range []string{"/{resource}", "/namespaces/{namespace}/{resource}"} {
			mux.HandleFunc(group+collection, c.serve)
			mux.HandleFunc(group+collection+"/{name}", c.serve)
		}
	}
	return mux
}

func (c *Cluster) serve(out http.ResponseWriter, in *http.Request) {
	accept, mediaType := in.Header.Get("Accept"), runtime.ContentTypeJSON
	if strings.HasPrefix(accept, runtime.ContentTypeProtobuf) {
		mediaType = runtime.ContentTypeProtobuf
	}
	e := &exchange{cluster: c, in: in, out: out, metadataOnly: strings.Contains(accept, "as=PartialObjectMetadata")}
	e.Verb, e.Ref = verbOf(in), Ref{Resource: in.PathValue("resource"), Namespace: in.PathValue("namespace"), Name: in.PathValue("name")}
	e.format, _ = runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), mediaType)
	out.Header().Set("Content-Type", mediaType)

	if err := e.answer(); err != nil {
		failure, ok := errors.AsType[*apierrors.StatusError](err)
		if !ok {
			failure = apierrors.NewBadRequest(err.Error())
		}
		status := failure.ErrStatus
		status.APIVersion, status.Kind = "v1", "Status"
		e.send(int(status.Code), &status)
	}
}

func verbOf(in *http.Request) string {
	switch {
	case in.Method == http.MethodPost:
		return "create"
	case in.Method == http.MethodPut:
		return "update"
	case in.Method != http.MethodGet:
		return strings.ToLower(in.Method)
	case in.PathValue("name") != "":
		return "get"
	case in.URL.Query().Get("watch") == "true":
		return "watch"
	}
	return "list"
}

// answer sends the response, unless it returns an error.
func (e *exchange) answer() (err error) {
	if !e.cluster.admit(e.Request) {
		e.out.Header().Set("Retry-After", "1")
		return apierrors.NewTooManyRequests("too many requests", 1)
	}
	query := e.in.URL.Query()
	if _, served := kinds[e.Resource]; !served {
		return notFound(e.Ref)
	}
	if query.Has("dryRun") || query.Get("fieldSelector") != "" {
		return errors.New("dry runs and field selectors are not simulated")
	}
	if e.selector, err = labels.Parse(query.Get("labelSelector")); err != nil {
		return err
	}
	switch e.Verb {
	case "get":
		return e.get()
	case "list":
		return e.list()
	case "watch":
		return e.watch()
	case "create":
		return e.save(http.StatusCreated, e.cluster.create)
	case "update":
		return e.save(http.StatusOK, e.cluster.update)
	}
	return apierrors.NewMethodNotSupported(e.groupResource(), e.Verb)
}

func (e *exchange) get() error {
	obj := e.cluster.Get(e.Ref)
	if obj == nil {
		return notFound(e.Ref)
	}
	e.send(http.StatusOK, e.view(obj))
	return nil
}

func (e *exchange) list() error {
	list, err := newObject[client.ObjectList](kinds[e.Resource].GroupVersion().WithKind(kinds[e.Resource].Kind + "List"))
	if err != nil {
		return err
	}
	if e.metadataOnly {
		list = &metav1.PartialObjectMetadataList{TypeMeta: metaKind("PartialObjectMetadataList")}
	}
	objects, version := e.cluster.snapshot()
	var items []runtime.Object
	for _, w := range objects {
		if e.selects(w) {
			items = append(items, e.view(w.object))
		}
	}
	if err := meta.SetList(list, items); err != nil {
		return err
	}
	list.SetResourceVersion(strconv.Itoa(version))
	e.send(http.StatusOK, list)
	return nil
}

// save passes the request's body to store.
func (e *exchange) save(code int, store func(Ref, client.Object) error) error {
	obj, err := newObject[client.Object](kinds[e.Resource])
	if err != nil {
		return err
	}
	body, err := io.ReadAll(e.in.Body)
	if err != nil {
		return err
	}
	if err := runtime.DecodeInto(codecs.UniversalDeserializer(), body, obj); err != nil {
		return err
	}
	if err := store(Ref{Resource: e.Resource, Namespace: e.Namespace, Name: obj.GetName()}, obj); err != nil {
		return err
	}
	e.send(code, obj)
	return nil
}

// selects reports whether a list or a watch includes an object.
func (e *exchange) selects(w write) bool {
	inNamespace := e.Namespace == "" || e.Namespace == w.Namespace
	return w.Resource == e.Resource && inNamespace && e.selector.Matches(labels.Set(w.object.GetLabels()))
}

// view returns as much of an object as the client has asked for.
func (e *exchange) view(obj client.Object) runtime.Object {
	if !e.metadataOnly {
		return obj
	}
	partial := meta.AsPartialObjectMetadata(obj)
	partial.TypeMeta = metaKind("PartialObjectMetadata")
	return partial
}

func (e *exchange) send(code int, obj runtime.Object) {
	e.out.WriteHeader(code)
	_ = e.format.Serializer.Encode(obj, e.out) // It fails only if the client has gone.
}

func metaKind(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: kind}
}

// newObject returns an empty object that states its kind, which the serializers need.
func newObject[T runtime.Object](kind schema.GroupVersionKind) (T, error) {
	made, _ := kube.Scheme.New(kind)
	obj, ok := made.(T)
	if !ok {
		return obj, errors.New("there is no Go type for " + kind.String())
	}
	obj.GetObjectKind().SetGroupVersionKind(kind)
	return obj, nil
}
