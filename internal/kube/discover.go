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

// API discovers the kinds that one cluster serves, for callers that learn of a kind only at run time.
type API struct {
	config *rest.Config
	http   *http.Client
	// REST makes requests by path.
	REST rest.Interface
	// FieldManager, if set, is the name that the clients of discovered kinds write under.
	FieldManager string
	// Strict makes the server reject a custom resource with a field that its CRD lacks, instead of dropping the field.
	Strict bool
}

// NewAPI returns the API of a cluster. It makes no request.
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

// Discover asks the server about one kind, and caches nothing. With no version, it uses the most preferred version that has the kind.
func (a *API) Discover(ctx context.Context, kind schema.GroupVersionKind) (Kind, error) {
	versions := []metav1.GroupVersionForDiscovery{{Version: kind.Version}}
	if kind.Version == "" && kind.Group == "" {
		versions[0].Version = "v1"
	} else if kind.Version == "" {
		var group metav1.APIGroup
		if err := a.get(ctx, &group, "apis", kind.Group); err != nil {
			return Kind{}, err
		}
		versions = group.Versions
	}
	for _, version := range versions {
		kind.Version = version.Version
		if found, err := a.discoverVersion(ctx, kind); !errors.Is(err, ErrNotServed) {
			return found, err
		}
	}
	return Kind{}, ErrNotServed
}

func (a *API) discoverVersion(ctx context.Context, gvk schema.GroupVersionKind) (Kind, error) {
	var list metav1.APIResourceList
	if err := a.get(ctx, &list, apiPath(gvk.GroupVersion())...); err != nil {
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
	if a.Strict && isCustomGroup(gvk.Group) {
		options.FieldValidation = metav1.FieldValidationStrict
	}
	c, err := client.NewWithWatch(a.config, options)
	kind.Client = kindClient{c, a.REST, kind}
	return kind, err
}

func apiPath(gv schema.GroupVersion) []string {
	if gv.Group == "" {
		return []string{"api", gv.Version}
	}
	return []string{"apis", gv.Group, gv.Version}
}

func isCustomGroup(group string) bool {
	return !clientgoscheme.Scheme.IsGroupRegistered(group) && group != "apiextensions.k8s.io" && group != "apiregistration.k8s.io"
}

// DeletableKinds returns each kind that can be watched and deleted, in its preferred version. With an error, the result may lack some.
func (a *API) DeletableKinds(ctx context.Context) (map[schema.GroupVersionKind]metav1.APIResource, error) {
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

// HasObjects reports whether there is an object with these labels. An empty namespace means all.
func (a *API) HasObjects(ctx context.Context, resource schema.GroupVersionResource, namespace string, selector labels.Selector) (bool, error) {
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

// get reads a discovery document. It returns ErrNotServed if there is none at the path.
func (a *API) get(ctx context.Context, into runtime.Object, path ...string) error {
	// The group and version are untrusted: they may come from any Secret's owner reference.
	if slices.ContainsFunc(path, func(segment string) bool { return len(rest.IsValidPathSegmentName(segment)) > 0 }) {
		return ErrNotServed
	}
	body, err := a.REST.Get().AbsPath(path...).SetHeader("Accept", "application/json").DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return ErrNotServed
	}
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return fmt.Errorf("discover %s: %w", strings.Join(path[1:], "/"), err)
	}
	return nil
}
