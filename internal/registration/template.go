package registration

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// maxTemplateOutput bounds what one template may write.
const maxTemplateOutput = 4 << 10

// values is what a template sees.
type values struct {
	Name, Namespace, SecretName, Context, Server string
	Labels                                       map[string]string
	Owner                                        ownerValues
}

type ownerValues struct {
	Kind, Name string
	Labels     map[string]string
}

// functions take their subject last, so that they work in a pipeline.
var functions = template.FuncMap{
	"lower":      strings.ToLower,
	"trimPrefix": func(prefix, s string) string { return strings.TrimPrefix(s, prefix) },
	"trimSuffix": func(suffix, s string) string { return strings.TrimSuffix(s, suffix) },
	"replace":    func(old, replacement, s string) string { return strings.ReplaceAll(s, old, replacement) },
	"default":    func(fallback, s string) string { return cmp.Or(s, fallback) },
}

// templates are those of one spec. A field that is not set is nil.
type templates struct {
	name, server, project, eksName *template.Template
	// labels holds the values that have actions in them.
	labels map[string]*template.Template
}

func parseTemplates(spec v1alpha1.SecretSynchronizerSpec) (templates, error) {
	var faults []error
	parse := func(field, text string) *template.Template {
		if text == "" {
			return nil
		}
		parsed, err := template.New(field).Funcs(functions).Option("missingkey=error").Parse(text)
		faults = append(faults, err)
		return parsed
	}
	t := templates{
		name:    parse("spec.cluster.name", spec.Cluster.Name),
		server:  parse("spec.cluster.server", spec.Cluster.Server),
		project: parse("spec.argocd.project", spec.ArgoCD.Project),
		eksName: parse("spec.credentials.aws.clusterName", spec.Credentials.AWS.ClusterName),
		labels:  map[string]*template.Template{},
	}
	for _, key := range slices.Sorted(maps.Keys(spec.Cluster.Labels)) {
		field, text := fmt.Sprintf("spec.cluster.labels[%s]", key), spec.Cluster.Labels[key]
		problems := validation.IsQualifiedName(key)
		if !strings.Contains(text, "{{") {
			problems = append(problems, validation.IsValidLabelValue(text)...)
		} else if parsed := parse(field, text); parsed != nil {
			// A label that has nothing to be made from is left out, and must not hold up a new credential.
			t.labels[key] = parsed.Option("missingkey=zero")
		}
		if len(problems) > 0 {
			faults = append(faults, fmt.Errorf("%s: %s", field, problems[0]))
		}
	}
	return t, errors.Join(faults...)
}

func execute(t *template.Template, v values) (string, error) {
	var out boundedBuilder
	if err := t.Execute(&out, v); err != nil {
		return "", fmt.Errorf("%s fails: %w", t.Name(), err)
	}
	return strings.TrimSpace(out.text.String()), nil
}

// require executes a template that must give something. A nil template gives fallback.
func require(t *template.Template, v values, fallback string) (string, error) {
	if t == nil {
		return fallback, nil
	}
	text, err := execute(t, v)
	if err == nil && text == "" {
		err = fmt.Errorf("%s gives nothing", t.Name())
	}
	return text, err
}

type boundedBuilder struct{ text strings.Builder }

func (b *boundedBuilder) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxTemplateOutput {
		return 0, fmt.Errorf("its output passes the limit of %d KiB", maxTemplateOutput>>10)
	}
	return b.text.Write(p)
}
