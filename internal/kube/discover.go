package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ErrNotServed means that the server answered, and has no such kind.
var ErrNotServed = errors.New("the server has no such kind")

// API is one cluster's API, for the kinds that are only known at run time.
type API struct {
	config *rest.Config
	http   *http.Client
	// REST makes requests by path.
	REST rest.Interface
	// FieldManager, if set, is the name that the clients of discovered kinds write under.
	FieldManager string
	// Strict has a custom resource refused if its CRD lacks one of its fields, which the server would otherwise drop.
	Strict bool
}

// NewAPI makes no request.
func NewAPI(config *rest.Config, httpClient *http.Client) (*API, error) {
	raw, err := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &API{config: config, http: httpClient, REST: raw.RESTClient()}, nil
}

// Kind is a kind that a server serves.
type Kind struct {
	schema.GroupVersionKind
	Resource   string
	Namespaced bool
	HasStatus  bool
	// Client handles this kind alone, as unstructured objects or as metadata.
	Client client.WithWatch
}

// Discover asks the server about one kind, and caches nothing. With no version, it takes the most preferred that has the kind.
func (a *API) Discover(ctx context.Context, kind schema.GroupVersionKind) (Kind, error) {
	versions := []metav1.GroupVersionForDiscovery{{Version: kind.Version}}
	if kind.Version == "" && kind.Group == "" {
		versions[0].Version = "v1"
	} else if kind.Version == "" {
		var group metav1.APIGroup
		if err := a.get(ctx, func(body []byte) error { return json.Unmarshal(body, &group) }, "apis", kind.Group); err != nil {
			return Kind{}, err
		}
		versions = group.Versions
	}
	for _, version := range versions {
		kind.Version = version.Version
		if found, err := a.discover(ctx, kind); !errors.Is(err, ErrNotServed) {
			return found, err
		}
	}
	return Kind{}, ErrNotServed
}

func (a *API) discover(ctx context.Context, gvk schema.GroupVersionKind) (Kind, error) {
	path := []string{"apis", gvk.Group, gvk.Version}
	if gvk.Group == "" {
		path = []string{"api", gvk.Version}
	}
	var list metav1.APIResourceList
	if err := a.get(ctx, func(body []byte) error { return json.Unmarshal(body, &list) }, path...); err != nil {
		return Kind{}, err
	}
	i := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == gvk.Kind && !strings.Contains(r.Name, "/") })
	if i < 0 {
		return Kind{}, ErrNotServed
	}
	kind := Kind{GroupVersionKind: gvk, Resource: list.APIResources[i].Name, Namespaced: list.APIResources[i].Namespaced}
	kind.HasStatus = slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == kind.Resource+"/status" })

	scope := meta.RESTScopeRoot
	if kind.Namespaced {
		scope = meta.RESTScopeNamespace
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.AddSpecific(gvk, gvk.GroupVersion().WithResource(kind.Resource), gvk.GroupVersion().WithResource(strings.ToLower(gvk.Kind)), scope)
	options := client.Options{HTTPClient: a.http, Scheme: runtime.NewScheme(), Mapper: mapper, FieldOwner: a.FieldManager}
	if a.Strict && isCustom(gvk.Group) {
		options.FieldValidation = metav1.FieldValidationStrict
	}
	var err error
	kind.Client, err = client.NewWithWatch(a.config, options)
	return kind, err
}

func isCustom(group string) bool {
	return !clientgoscheme.Scheme.IsGroupRegistered(group) && group != "apiextensions.k8s.io" && group != "apiregistration.k8s.io"
}

// Deletable returns each kind that can be watched and deleted, in its preferred version. With an error, the result may lack some.
func (a *API) Deletable(ctx context.Context) (map[schema.GroupVersionKind]metav1.APIResource, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	lists, err := discovery.ServerPreferredResourcesWithContext(ctx, discovery.NewDiscoveryClient(a.REST))
	found := map[schema.GroupVersionKind]metav1.APIResource{}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch", "delete"}}, lists) {
		for _, resource := range list.APIResources {
			found[schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind)] = resource
		}
	}
	return found, err
}

// Any reports whether there is an object with these labels. An empty namespace means all.
func (a *API) Any(ctx context.Context, resource schema.GroupVersionResource, namespace string, selector labels.Selector) (bool, error) {
	c, err := metadata.NewForConfigAndClient(a.config, a.http)
	if err != nil {
		return false, err
	}
	list, err := c.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String(), Limit: 1})
	if err != nil {
		return false, err
	}
	return len(list.Items) > 0 || list.Continue != "", nil
}

func (a *API) get(ctx context.Context, decode func([]byte) error, path ...string) error {
	// The names may come from an object that anyone wrote.
	if slices.ContainsFunc(path, func(segment string) bool { return len(rest.IsValidPathSegmentName(segment)) > 0 }) {
		return ErrNotServed
	}
	body, err := a.REST.Get().AbsPath(path...).SetHeader("Accept", "application/json").DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return ErrNotServed
	}
	if err == nil {
		err = decode(body)
	}
	if err != nil {
		return fmt.Errorf("discover %s: %w", strings.Join(path[1:], "/"), err)
	}
	return nil
}
