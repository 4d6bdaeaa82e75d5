package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"log"
	"strings"
	"text/template"

	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"google.golang.org/protobuf/types/known/structpb"
	"sigs.k8s.io/yaml"
)

const annotationResourceName = "gotemplating.fn.crossplane.io/composition-resource-name"

var templateFunctions = template.FuncMap{
	"b64enc": func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) },
}

type function struct {
	fnv1.UnimplementedFunctionRunnerServiceServer
}

// RunFunction adds what the step's inline template describes to the desired state. A step
// without a template, such as one for function-auto-ready, passes the state on as it is.
func (function) RunFunction(_ context.Context, request *fnv1.RunFunctionRequest) (*fnv1.RunFunctionResponse, error) {
	desired := cmp.Or(request.GetDesired(), &fnv1.State{})
	text := request.GetInput().GetFields()["inline"].GetStructValue().GetFields()["template"].GetStringValue()
	if text != "" {
		if err := compose(desired, text, request.GetObserved().GetComposite().GetResource()); err != nil {
			log.Print(err)
			return nil, err
		}
	}
	return &fnv1.RunFunctionResponse{Meta: &fnv1.ResponseMeta{Tag: request.GetMeta().GetTag()}, Desired: desired}, nil
}

// compose executes a template, which can read the composite as .observed.composite.resource, and adds each of its documents.
func compose(desired *fnv1.State, text string, composite *structpb.Struct) error {
	parsed, err := template.New("inline").Funcs(templateFunctions).Option("missingkey=error").Parse(text)
	if err != nil {
		return err
	}
	var manifest strings.Builder
	values := map[string]any{"observed": map[string]any{"composite": map[string]any{"resource": composite.AsMap()}}}
	if err := parsed.Execute(&manifest, values); err != nil {
		return err
	}
	desired.Resources = map[string]*fnv1.Resource{}
	for document := range strings.SplitSeq(manifest.String(), "\n---\n") {
		if err := add(desired, []byte(document)); err != nil {
			return err
		}
	}
	return nil
}

// add takes a document as the composite's connection details, or as a composed resource.
// No provider runs in the tests, so a composed resource counts as ready at once.
func add(desired *fnv1.State, document []byte) error {
	var header struct {
		Kind     string
		Metadata struct{ Annotations map[string]string }
		Data     map[string][]byte
	}
	if err := yaml.Unmarshal(document, &header); err != nil {
		return err
	}
	if header.Kind == "CompositeConnectionDetails" {
		desired.Composite = &fnv1.Resource{ConnectionDetails: header.Data}
		return nil
	}
	name := header.Metadata.Annotations[annotationResourceName]
	if name == "" {
		return fmt.Errorf("a composed %q lacks the annotation %s", header.Kind, annotationResourceName)
	}
	resource := &structpb.Struct{}
	if err := yaml.Unmarshal(document, resource); err != nil {
		return err
	}
	desired.Resources[name] = &fnv1.Resource{Resource: resource, Ready: fnv1.Ready_READY_TRUE}
	return nil
}
