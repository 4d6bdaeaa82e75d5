package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

var dialectPrefixes = map[string]string{
	"mittwald": "replicator.v1.mittwald.de/", "kubed": "kubed.appscode.com/", "reflector": "reflector.v1.k8s.emberstack.com/",
}

// toolAnnotations returns a tool's annotations, given as keys without their prefix, each followed by its value.
func toolAnnotations(tool string, pairs ...string) map[string]string {
	annotations := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		annotations[dialectPrefixes[tool]+pairs[i]] = pairs[i+1]
	}
	return annotations
}

// copyMadeByTool returns the copy of a source as a tool leaves it in a namespace.
func copyMadeByTool(tool string, source *corev1.Secret, namespace string) *corev1.Secret {
	const at = "2024-05-01T10:00:00Z"
	old := &corev1.Secret{ObjectMeta: named(namespace, source.Name), Data: maps.Clone(source.Data)}
	switch tool {
	case "mittwald":
		old.Annotations = toolAnnotations(tool, "replicated-at", at, "replicated-from-version", source.ResourceVersion, "replicated-keys", "password,v")
	case "kubed":
		old.Labels = toolAnnotations(tool, "origin.name", source.Name, "origin.namespace", source.Namespace, "origin.cluster", "unicorn")
		old.Annotations = toolAnnotations(tool, "origin", fmt.Sprintf(`{"namespace":%q,"name":%q,"uid":%q}`, source.Namespace, source.Name, source.UID))
	case "reflector":
		old.Annotations = toolAnnotations(tool, "reflects", keyOf(source), "auto-reflects", "True", "reflected-version", source.ResourceVersion, "reflected-at", at)
	}
	return old
}

// pushAnnotations returns the annotations with which a tool copies to these namespaces.
func pushAnnotations(tool string, namespaces ...string) map[string]string {
	list := strings.Join(namespaces, ",")
	return map[string]map[string]string{
		"mittwald":  toolAnnotations(tool, "replicate-to", list),
		"kubed":     toolAnnotations(tool, "sync", "kubernetes.io/metadata.name in ("+list+")"),
		"reflector": toolAnnotations(tool, "reflection-allowed", "true", "reflection-auto-enabled", "true", "reflection-auto-namespaces", list),
	}[tool]
}

func assertIsCopy(c *assert.CollectT, secret *corev1.Secret) {
	assert.Equal(c, v1alpha1.OutputCopy, secret.Labels[v1alpha1.LabelOutput])
}

// dialectEnv is a testEnv with three more namespaces, a, b and c. All have the label test=<env.ns>, and a also has
// first=<env.ns>.
type dialectEnv struct {
	*testEnv
	a, b, c string
}

func newDialectEnv(t *testing.T, hub *testbed.Hub, operator *testbed.Operator) dialectEnv {
	t.Helper()
	env := dialectEnv{testEnv: newEnvOn(t, hub, operator)}
	prefix := uniqueName("team")
	env.a, env.b, env.c = prefix+"-a", prefix+"-b", prefix+"-c"
	env.create(
		newNamespace(env.a, map[string]string{"test": env.ns, "first": env.ns}),
		newNamespace(env.b, map[string]string{"test": env.ns}), newNamespace(env.c, map[string]string{"test": env.ns}),
	)
	return env
}

// annotate replaces all of a Secret's annotations.
func (env dialectEnv) annotate(secret *corev1.Secret, annotations map[string]string) {
	env.t.Helper()
	secret.Annotations = annotations
	require.NoError(env.t, env.hub.Client.Update(env.t.Context(), secret))
}

// createPlaceholder creates an empty Secret that asks to be filled from a source.
func (env dialectEnv) createPlaceholder(tool, namespace string, source *corev1.Secret) *corev1.Secret {
	env.t.Helper()
	target := newSecret(namespace, uniqueName("placeholder"), nil)
	target.Annotations = toolAnnotations(tool, map[string]string{"mittwald": "replicate-from", "reflector": "reflects"}[tool], keyOf(source))
	env.create(target)
	return target
}

// awaitCopies waits until exactly these of the test's three namespaces have a source's data.
func (env dialectEnv) awaitCopies(source *corev1.Secret, namespaces ...string) {
	env.t.Helper()
	env.eventually(func(c *assert.CollectT) {
		var found []string
		for _, secret := range env.secretsNamedLike(c, source) {
			if secret.Namespace == env.a || secret.Namespace == env.b || secret.Namespace == env.c {
				found = append(found, secret.Namespace)
				assert.Equal(c, source.Data, secret.Data)
			}
		}
		assert.ElementsMatch(c, namespaces, found)
	})
}

// awaitSentinelCopy returns once an unrelated copy has been made, changed and pruned.
func (env dialectEnv) awaitSentinelCopy() {
	env.t.Helper()
	sentinel := env.createSource(env.ns, nil)
	rule := env.createRuleFor(sentinel, `{namespace: %s}`, env.a)
	env.awaitCopies(sentinel, env.a)
	env.setData(sentinel, map[string]string{"v": "2"})
	env.awaitCopies(sentinel, env.a)
	env.delete(rule)
	env.awaitCopies(sentinel)
}

// dialectRun runs a test as a parallel subtest.
type dialectRun func(name string, test func(*testing.T, dialectEnv))

func TestDialects(t *testing.T) {
	t.Parallel()
	hub := testbed.NewHub(t, testbed.Options{})
	_, err := hub.Kubectl(t.Context(), "apply", "-f", "config/components/rbac-replication/rbac.yaml")
	require.NoError(t, err)
	operator := hub.NewOperator(t, testbed.OperatorOptions{Flags: fleetOperatorFlags})

	t.Run("turned on", func(t *testing.T) {
		run := func(name string, test func(*testing.T, dialectEnv)) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, newDialectEnv(t, hub, operator))
			})
		}
		testDialectTargets(run)
		testDialectMetadata(run)
		testDialectInvalidAnnotations(run)
		testDialectPulls(run)
		testDialectAdoption(run)
	})
	t.Run("a dialect that is turned off prunes nothing", func(t *testing.T) { testDialectTurnedOff(t, newDialectEnv(t, hub, operator)) })
}
