package clusterapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// install creates Cluster API's own objects and the infrastructure kind. It leaves out the Deployment and the Service,
// whose place a local process takes, and the objects of cert-manager.
func install(ctx context.Context, hub *testbed.Cluster, webhooks webhookServer) error {
	source, err := programs.ClusterAPI.SourceDir(ctx)
	if err != nil {
		return err
	}
	manifests, err := hub.Kubectl(ctx, "kustomize", filepath.Join(source, "core", "config", "default"))
	if err != nil {
		return err
	}
	objects, err := decodeBuiltInKinds(manifests)
	if err != nil {
		return err
	}
	for _, object := range objects {
		kind := object.GetObjectKind().GroupVersionKind().Kind
		if kind == "Deployment" || kind == "Service" {
			continue
		}
		webhooks.replaceService(object)
		if err := hub.Client.Create(ctx, object); err != nil {
			return fmt.Errorf("creating %s %s: %w", kind, object.GetName(), err)
		}
	}
	if err := hub.Apply(ctx, infrastructureProvider); err != nil {
		return err
	}
	return hub.WaitForCRDs(ctx)
}

// decodeBuiltInKinds skips the documents whose kind is not in testbed.Scheme.
func decodeBuiltInKinds(manifests string) (objects []client.Object, err error) {
	documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	decoder := serializer.NewCodecFactory(testbed.Scheme).UniversalDeserializer()
	for {
		var document runtime.RawExtension
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		decoded, err := runtime.Decode(decoder, document.Raw)
		if err != nil && !runtime.IsNotRegisteredError(err) {
			return nil, err
		}
		if object, ok := decoded.(client.Object); ok {
			objects = append(objects, object)
		}
	}
}

// webhookServer is where the API server finds the manager's webhooks.
type webhookServer struct {
	url string
	ca  []byte
}

// replaceService points an object's admission or conversion webhooks at the server, and keeps their paths.
func (s webhookServer) replaceService(object client.Object) {
	admission := func(config *admissionv1.WebhookClientConfig) {
		*config = admissionv1.WebhookClientConfig{URL: new(s.url + *config.Service.Path), CABundle: s.ca}
	}
	switch object := object.(type) {
	case *admissionv1.MutatingWebhookConfiguration:
		for i := range object.Webhooks {
			admission(&object.Webhooks[i].ClientConfig)
		}
	case *admissionv1.ValidatingWebhookConfiguration:
		for i := range object.Webhooks {
			admission(&object.Webhooks[i].ClientConfig)
		}
	case *apiextensionsv1.CustomResourceDefinition:
		if conversion := object.Spec.Conversion; conversion != nil && conversion.Webhook != nil {
			config := conversion.Webhook.ClientConfig
			*config = apiextensionsv1.WebhookClientConfig{URL: new(s.url + *config.Service.Path), CABundle: s.ca}
		}
	}
}
