package testbed

import (
	"context"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// WaitForCRDs waits until discovery lists the kind of every CustomResourceDefinition. Clients depend on discovery, which
// lags slightly behind the Established condition.
func (c *Cluster) WaitForCRDs(ctx context.Context) error {
	return c.apiServer.WaitReady(ctx, func(ctx context.Context) error {
		var crds apiextensionsv1.CustomResourceDefinitionList
		if err := c.Client.List(ctx, &crds); err != nil {
			return err
		}
		for _, crd := range crds.Items {
			kind := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
			if _, err := c.Client.RESTMapper().RESTMapping(kind); err != nil {
				return fmt.Errorf("CustomResourceDefinition %s: %w", crd.Name, err)
			}
		}
		return nil
	})
}
