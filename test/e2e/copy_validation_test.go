package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopyValidation(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	const push, pull, grant = v1alpha1.KindReplicationConfig, v1alpha1.KindReplicationTargetConfig, v1alpha1.KindReplicationSourceConfig

	for name, tc := range map[string]struct{ kind, spec, message string }{
		"a push with no source":         {push, `targets: [{name: b}]`, "spec.source"},
		"a push with no targets":        {push, `source: {name: a}`, "spec.targets"},
		"a push from another namespace": {push, `{source: {namespace: b, name: a}, targets: []}`, "unknown field"},
		"a push of an unknown kind":     {push, `{source: {kind: Pod, name: a}, targets: []}`, `"ConfigMap"`},
		"a source as namespace/name":    {push, `{source: {name: a/b}, targets: []}`, "spec.source.name"},
		"a push of a Role's keys":       {push, `{source: {kind: Role, name: a}, targets: [{keys: [{from: a}]}]}`, "keys is only for"},
		"a push of a typed ConfigMap":   {push, `{source: {kind: ConfigMap, name: a}, targets: [{type: Opaque}]}`, "type is only for"},
		"both namespace and namespaces": {push, `{source: {name: a}, targets: [{namespace: a, namespaces: {names: [b]}}]}`, "not both"},
		"an empty selector":             {push, `{source: {name: a}, targets: [{namespaces: {}}]}`, "empty selector"},
		"a glob of clusters":            {push, `{source: {name: a}, targets: [{clusters: {names: ["us-*"]}}]}`, "glob"},
		"a key that no Secret can have": {push, `{source: {name: a}, targets: [{keys: [{from: a, to: b/c}]}]}`, "keys[0].to"},
		"a negative grace period":       {push, `{source: {name: a}, targets: [], deletion: {gracePeriod: -1s}}`, "not negative"},
		"a pull into another namespace": {pull, `{source: {name: a}, targets: [{namespace: b}]}`, "unknown field"},
		"a pull of a Role's keys":       {pull, `{source: {kind: Role, name: a}, targets: [{keys: [{from: a}]}]}`, "keys is only for"},
		"a pull of a typed ConfigMap":   {pull, `{source: {kind: ConfigMap, name: a}, targets: [{type: Opaque}]}`, "type is only for"},
		"a grant of an empty key list":  {grant, `sources: [{name: a, keys: []}]`, "at least 1"},
		"a grant of a Role's keys":      {grant, `sources: [{kind: Role, name: a, keys: [a]}]`, "keys is only for"},
		"a grant to a glob":             {grant, `{sources: [{name: a}], allowedNamespaces: [{name: "team-*"}]}`, "glob"},
	} {
		t.Run(name+" is refused", func(t *testing.T) {
			err := env.hub.Client.Create(t.Context(), env.ruleManifest(tc.kind, "%s", tc.spec), client.DryRunAll, client.FieldValidation("Strict"))
			assert.ErrorContains(t, err, tc.message)
		})
	}
}
