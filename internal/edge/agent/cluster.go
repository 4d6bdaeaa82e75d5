package agent

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// cluster is the connection to the edge, or to its upstream.
type cluster struct {
	// name is used in messages.
	name   string
	api    *kube.API
	client client.WithWatch
	// forbiddenRemedy tells the user what to do if the agent lacks a permission in this cluster.
	forbiddenRemedy string
}

func newCluster(name, fieldManager string, config *rest.Config) (*cluster, error) {
	config = kube.Tune(config)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig for %s: %w", name, err)
	}
	c := &cluster{name: name}
	if c.api, err = kube.NewAPI(config, httpClient); err != nil {
		return nil, err
	}
	c.api.FieldManager = fieldManager
	c.client, err = kube.NewClient(config, httpClient)
	return c, err
}

// kindCache mirrors one kind in one cluster, and words its errors for the status.
type kindCache struct {
	*mirror.Dynamic
	cluster *cluster
	kind    schema.GroupVersionKind
}

func (c *cluster) newCache(kind schema.GroupVersionKind, opts mirror.DynamicOptions) *kindCache {
	return &kindCache{mirror.NewDynamic(c.api, kind, opts), c, kind}
}

// errNotListed means that a list is under way. That counts as work in progress, not as a problem.
var errNotListed = refusal.New(v1alpha1.ReasonPending, "it has not been read yet")

// read returns the current mirror, and an error unless that is complete.
func (k *kindCache) read() (*mirror.Discovered, error) {
	current := k.Current()
	switch err := current.Err(); {
	case err == nil:
		return current, nil
	case refusal.Is(err, v1alpha1.ReasonPending):
		return current, errNotListed
	case errors.Is(err, kube.ErrNotServed):
		return current, refusal.New(v1alpha1.ReasonPending, "%s does not serve %s %s yet; sync or install its CRD, or check the entry",
			k.cluster.name, k.kind.GroupKind(), k.kind.Version)
	case apierrors.IsForbidden(err) && current.Mirror != nil:
		return current, refusal.New(v1alpha1.ReasonNotAllowed, "the agent may not watch this in %s; %s: %v", k.cluster.name, k.cluster.forbiddenRemedy, err)
	case refusal.Is(err, v1alpha1.ReasonFailed):
		return current, fmt.Errorf("in %s: %w", k.cluster.name, err)
	default:
		return current, err
	}
}

// err returns nil if the cache is complete.
func (k *kindCache) err() error {
	_, err := k.read()
	return err
}
