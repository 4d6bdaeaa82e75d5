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

// dialectKeys returns a tool's annotations, given as keys without their prefix, each followed by its value.
func dialectKeys(tool string, pairs ...string) map[string]string {
	annotations := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		annotations[dialectPrefixes[tool]+pairs[i]] = pairs[i+1]
	}
	return annotations
}

// dialectOldCopy returns the copy of a source as a tool leaves it in a namespace.
func dialectOldCopy(tool string, source *corev1.Secret, namespace string) *corev1.Secret {
	const at = "2024-05-01T10:00:00Z"
	old := &corev1.Secret{ObjectMeta: named(namespace, source.Name), Data: maps.Clone(source.Data)}
	switch tool {
	case "mittwald":
		old.Annotations = dialectKeys(tool, "replicated-at", at, "replicated-from-version", source.ResourceVersion, "replicated-keys", "password,v")
	case "kubed":
		old.Labels = dialectKeys(tool, "origin.name", source.Name, "origin.namespace", source.Namespace, "origin.cluster", "unicorn")
		old.Annotations = dialectKeys(tool, "origin", fmt.Sprintf(`{"namespace":%q,"name":%q,"uid":%q}`, source.Namespace, source.Name, source.UID))
	case "reflector":
		old.Annotations = dialectKeys(tool, "reflects", keyOf(source), "auto-reflects", "True", "reflected-version", source.ResourceVersion, "reflected-at", at)
	}
	return old
}

// dialectPush returns the annotations with which a tool copies to these namespaces.
func dialectPush(tool string, namespaces ...string) map[string]string {
	list := strings.Join(namespaces, ",")
	return map[string]map[string]string{
		"mittwald":  dialectKeys(tool, "replicate-to", list),
		"kubed":     dialectKeys(tool, "sync", "kubernetes.io/metadata.name in ("+list+")"),
		"reflector": dialectKeys(tool, "reflection-allowed", "true", "reflection-auto-enabled", "true", "reflection-auto-namespaces", list),
	}[tool]
}

func dialectIsCopy(c *assert.CollectT, secret *corev1.Secret) {
	assert.Equal(c, v1alpha1.OutputCopy, secret.Labels[v1alpha1.LabelOutput])
}

// dialectScene is a scene with three more namespaces. All have the label scene=home, and a has the label first=home too.
type dialectScene struct {
	*scene
	a, b, c string
}

func newDialectScene(t *testing.T, hub *testbed.Hub, operator *testbed.Operator) dialectScene {
	t.Helper()
	s := dialectScene{scene: newSceneOn(t, hub, operator)}
	prefix := uniqueName("team")
	s.a, s.b, s.c = prefix+"-a", prefix+"-b", prefix+"-c"
	s.create(
		newNamespace(s.a, map[string]string{"scene": s.home, "first": s.home}),
		newNamespace(s.b, map[string]string{"scene": s.home}), newNamespace(s.c, map[string]string{"scene": s.home}),
	)
	return s
}

// annotate replaces all of a Secret's annotations.
func (s dialectScene) annotate(secret *corev1.Secret, annotations map[string]string) {
	s.t.Helper()
	secret.Annotations = annotations
	require.NoError(s.t, s.hub.Client.Update(s.t.Context(), secret))
}

// placeholder creates an empty Secret that asks to be filled from a source.
func (s dialectScene) placeholder(tool, namespace string, source *corev1.Secret) *corev1.Secret {
	s.t.Helper()
	target := newSecret(namespace, uniqueName("placeholder"), nil)
	target.Annotations = dialectKeys(tool, map[string]string{"mittwald": "replicate-from", "reflector": "reflects"}[tool], keyOf(source))
	s.create(target)
	return target
}

// awaitCopies waits until exactly these of the scene's three namespaces have a source's data.
func (s dialectScene) awaitCopies(source *corev1.Secret, namespaces ...string) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		var found []string
		for _, secret := range s.remoteNamesakes(c, source) {
			if secret.Namespace == s.a || secret.Namespace == s.b || secret.Namespace == s.c {
				found = append(found, secret.Namespace)
				assert.Equal(c, source.Data, secret.Data)
			}
		}
		assert.ElementsMatch(c, namespaces, found)
	})
}

// catchUp returns once an unrelated copy has been made, changed and pruned.
func (s dialectScene) catchUp() {
	s.t.Helper()
	witness := s.remoteSource(s.home, nil)
	rule := s.remoteRule(witness, `{namespace: %s}`, s.a)
	s.awaitCopies(witness, s.a)
	s.setData(witness, map[string]string{"v": "2"})
	s.awaitCopies(witness, s.a)
	s.delete(rule)
	s.awaitCopies(witness)
}

// dialectRun plays a scene as a parallel subtest.
type dialectRun func(name string, test func(*testing.T, dialectScene))

func TestDialects(t *testing.T) {
	t.Parallel()
	hub := testbed.NewHub(t, testbed.Options{})
	_, err := hub.Kubectl(t.Context(), "apply", "-f", "config/components/rbac-replication/rbac.yaml")
	require.NoError(t, err)
	operator := hub.NewOperator(t, testbed.OperatorOptions{Flags: remoteFlags})

	t.Run("turned on", func(t *testing.T) {
		run := func(name string, test func(*testing.T, dialectScene)) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, newDialectScene(t, hub, operator))
			})
		}
		dialectReach(run)
		dialectMetadata(run)
		dialectMistakes(run)
		dialectPulls(run)
		dialectTakeOver(run)
	})
	t.Run("a dialect that is turned off prunes nothing", func(t *testing.T) { dialectTurnedOff(t, newDialectScene(t, hub, operator)) })
}
