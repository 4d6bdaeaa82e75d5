package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/process"
)

// sceneLogLines is how much of the operator's log about its namespace a failed scene shows.
const sceneLogLines = 20

// scene is one test's share of a hub. Its methods fail the test on any error.
type scene struct {
	t        *testing.T
	hub      *testbed.Hub
	operator *testbed.Operator
	// home is a trusted namespace, for the scene's rules and sources.
	home string
	// argocd is the namespace that the scene's cluster Secrets go to.
	argocd string
}

// run plays a scene on the shared hub, as a parallel subtest.
func run(t *testing.T, name string, test func(*testing.T, *scene)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t, newScene(t))
	})
}

// newScene sets a scene on the shared hub.
func newScene(t *testing.T) *scene {
	t.Helper()
	return newSceneOn(t, sharedHub.get(t), sharedOperator.get(t))
}

// newSceneOn sets a scene on a hub whose operator has sceneFlags. At its end it looks for leaked secrets.
func newSceneOn(t *testing.T, hub *testbed.Hub, operator *testbed.Operator) *scene {
	t.Helper()
	s := &scene{t: t, hub: hub, operator: operator}
	s.home, s.argocd = s.namespace("trusted"), s.namespace("argocd")
	t.Cleanup(s.strike)
	return s
}

// newPrivateScene sets a scene on a hub and an operator of its own, which the test may disturb.
func newPrivateScene(t *testing.T, options testbed.Options, flags ...string) *scene {
	t.Helper()
	hub := testbed.NewHub(t, options)
	return newSceneOn(t, hub, hub.NewOperator(t, testbed.OperatorOptions{Flags: append(flags, sceneFlags...)}))
}

// sibling returns a scene with another home and the same Argo CD namespace.
func (s *scene) sibling() *scene {
	s.t.Helper()
	other := *s
	other.home = s.namespace("trusted")
	s.t.Cleanup(other.strike)
	return &other
}

// strike takes the scene's work off the operator. The namespaces stay, since deleting one costs some hundred requests.
func (s *scene) strike() {
	ctx := context.WithoutCancel(s.t.Context())
	s.assertNothingLeaked(ctx)
	if s.t.Failed() {
		var about strings.Builder
		for line := range strings.Lines(s.operator.Logs()) {
			if strings.Contains(line, s.home) || strings.Contains(line, s.argocd) {
				about.WriteString(line)
			}
		}
		s.t.Logf("what the operator logged about this scene ends:\n%s", process.Tail(about.String(), sceneLogLines))
	}
	for _, rule := range s.rules(ctx) {
		require.NoError(s.t, client.IgnoreNotFound(s.hub.Client.Delete(ctx, rule)))
	}
	// A busy server gives up on a large collection half way.
	s.eventually(func(c *assert.CollectT) {
		assert.NoError(c, s.hub.Client.DeleteAllOf(ctx, &corev1.Secret{}, client.InNamespace(s.argocd)))
	})
}

// rules returns the resources in the scene's home, of whichever of kubeferry's kinds the hub serves.
func (s *scene) rules(ctx context.Context) []*unstructured.Unstructured {
	var rules []*unstructured.Unstructured
	for kind := range testbed.Scheme.KnownTypes(v1alpha1.GroupVersion) {
		if !strings.HasSuffix(kind, "List") {
			continue
		}
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
		require.NoError(s.t, client.IgnoreNotFound(s.hub.Client.List(ctx, list, client.InNamespace(s.home))))
		for i := range list.Items {
			if list.Items[i].GetNamespace() == s.home {
				rules = append(rules, &list.Items[i])
			}
		}
	}
	return rules
}

// namespace creates a namespace whose name starts with prefix.
func (s *scene) namespace(prefix string) string {
	s.t.Helper()
	namespace := newNamespace(uniqueName(prefix), nil)
	s.create(namespace)
	return namespace.Name
}

func (s *scene) create(objects ...client.Object) {
	s.t.Helper()
	for _, object := range objects {
		require.NoError(s.t, s.hub.Client.Create(s.t.Context(), object, client.FieldValidation(metav1.FieldValidationStrict)))
	}
}

func (s *scene) delete(objects ...client.Object) {
	s.t.Helper()
	for _, object := range objects {
		require.NoError(s.t, s.hub.Client.Delete(s.t.Context(), object))
	}
}

// patch applies a merge patch written in YAML, and brings object up to date.
func (s *scene) patch(object client.Object, format string, args ...any) {
	s.t.Helper()
	patch, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	require.NoError(s.t, err)
	require.NoError(s.t, s.hub.Client.Patch(s.t.Context(), object,
		client.RawPatch(types.MergePatchType, patch), client.FieldValidation(metav1.FieldValidationStrict)))
}

// manifest returns an object whose spec is written in YAML, as users write it, so that the field names are tested too.
func (s *scene) manifest(apiVersion, kind string, key client.ObjectKey, spec string) *unstructured.Unstructured {
	s.t.Helper()
	fields := map[string]any{}
	require.NoError(s.t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(spec, "\t", " ")), &fields))
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion,
		"kind":       kind,
		"metadata":   map[string]any{"namespace": key.Namespace, "name": key.Name},
		"spec":       fields,
	}}
}

// setData replaces all of a Secret's data.
func (s *scene) setData(secret *corev1.Secret, data map[string]string) {
	s.t.Helper()
	secret.Data, secret.StringData = nil, data
	require.NoError(s.t, s.hub.Client.Update(s.t.Context(), secret))
}

// secretNames lists the Secrets in a namespace, in order.
func (s *scene) secretNames(namespace string) []string {
	s.t.Helper()
	var secrets corev1.SecretList
	require.NoError(s.t, s.hub.Client.List(s.t.Context(), &secrets, client.InNamespace(namespace)))
	var names []string
	for _, secret := range secrets.Items {
		names = append(names, secret.Name)
	}
	return names
}

var serial atomic.Int32

// uniqueName returns prefix with a suffix of fixed length that no other call gets.
func uniqueName(prefix string) string { return fmt.Sprintf("%s-%05d", prefix, serial.Add(1)) }

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// keyOf returns namespace/name.
func keyOf(object client.Object) string { return client.ObjectKeyFromObject(object).String() }

func newNamespace(name string, labels map[string]string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
}

func newSecret(namespace, name string, data map[string]string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: named(namespace, name), StringData: data}
}
