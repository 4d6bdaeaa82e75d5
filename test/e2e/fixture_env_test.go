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

// failureLogLines is how many of the operator's log lines about its namespaces a failed test prints.
const failureLogLines = 20

// testEnv is a hub, its operator, and the namespaces of one test. Its methods fail the test on any error.
type testEnv struct {
	t        *testing.T
	hub      *testbed.Hub
	operator *testbed.Operator
	// ns is a trusted namespace, for the test's rules and sources.
	ns string
	// argocdNS is the namespace that the test's cluster Secrets go to.
	argocdNS string
}

// run runs a parallel subtest with a new testEnv on the shared hub.
func run(t *testing.T, name string, test func(*testing.T, *testEnv)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t, newEnv(t))
	})
}

// newEnv returns a testEnv on the shared hub.
func newEnv(t *testing.T) *testEnv {
	t.Helper()
	return newEnvOn(t, sharedHub.get(t), sharedOperator.get(t))
}

// newEnvOn returns a testEnv on a hub whose operator has operatorFlags. When the test ends, it checks for leaked secrets.
func newEnvOn(t *testing.T, hub *testbed.Hub, operator *testbed.Operator) *testEnv {
	t.Helper()
	env := &testEnv{t: t, hub: hub, operator: operator}
	env.ns, env.argocdNS = env.createNamespace("trusted"), env.createNamespace("argocd")
	t.Cleanup(env.cleanUp)
	return env
}

// newPrivateEnv returns a testEnv with its own hub and operator, which the test may stop or change.
func newPrivateEnv(t *testing.T, options testbed.Options, flags ...string) *testEnv {
	t.Helper()
	hub := testbed.NewHub(t, options)
	return newEnvOn(t, hub, hub.NewOperator(t, testbed.OperatorOptions{Flags: append(flags, operatorFlags...)}))
}

// withNewNamespace returns a testEnv with a new env.ns and the same Argo CD namespace.
func (env *testEnv) withNewNamespace() *testEnv {
	env.t.Helper()
	other := *env
	other.ns = env.createNamespace("trusted")
	env.t.Cleanup(other.cleanUp)
	return &other
}

// cleanUp checks for leaks, and deletes the test's rules and cluster Secrets so that the operator stops working on them. It
// keeps the namespaces, because deleting one takes about a hundred requests.
func (env *testEnv) cleanUp() {
	ctx := context.WithoutCancel(env.t.Context())
	env.assertNothingLeaked(ctx)
	if env.t.Failed() {
		var about strings.Builder
		for line := range strings.Lines(env.operator.Logs()) {
			if strings.Contains(line, env.ns) || strings.Contains(line, env.argocdNS) {
				about.WriteString(line)
			}
		}
		env.t.Logf("last lines of the operator's log about this test:\n%s", process.Tail(about.String(), failureLogLines))
	}
	for _, rule := range env.rules(ctx) {
		require.NoError(env.t, client.IgnoreNotFound(env.hub.Client.Delete(ctx, rule)))
	}
	// Retry, because a busy API server can time out partway through a large collection.
	env.eventually(func(c *assert.CollectT) {
		assert.NoError(c, env.hub.Client.DeleteAllOf(ctx, &corev1.Secret{}, client.InNamespace(env.argocdNS)))
	})
}

// rules returns all kubeferry resources in env.ns. It skips the kinds that the hub does not serve.
func (env *testEnv) rules(ctx context.Context) []*unstructured.Unstructured {
	var rules []*unstructured.Unstructured
	for kind := range testbed.Scheme.KnownTypes(v1alpha1.GroupVersion) {
		if !strings.HasSuffix(kind, "List") {
			continue
		}
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
		require.NoError(env.t, client.IgnoreNotFound(env.hub.Client.List(ctx, list, client.InNamespace(env.ns))))
		for i := range list.Items {
			if list.Items[i].GetNamespace() == env.ns {
				rules = append(rules, &list.Items[i])
			}
		}
	}
	return rules
}

// createNamespace creates a namespace whose name starts with prefix.
func (env *testEnv) createNamespace(prefix string) string {
	env.t.Helper()
	namespace := newNamespace(uniqueName(prefix), nil)
	env.create(namespace)
	return namespace.Name
}

func (env *testEnv) create(objects ...client.Object) {
	env.t.Helper()
	for _, object := range objects {
		require.NoError(env.t, env.hub.Client.Create(env.t.Context(), object, client.FieldValidation(metav1.FieldValidationStrict)))
	}
}

func (env *testEnv) delete(objects ...client.Object) {
	env.t.Helper()
	for _, object := range objects {
		require.NoError(env.t, env.hub.Client.Delete(env.t.Context(), object))
	}
}

// patch applies a merge patch written in YAML, and brings object up to date.
func (env *testEnv) patch(object client.Object, format string, args ...any) {
	env.t.Helper()
	patch, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	require.NoError(env.t, err)
	require.NoError(env.t, env.hub.Client.Patch(env.t.Context(), object,
		client.RawPatch(types.MergePatchType, patch), client.FieldValidation(metav1.FieldValidationStrict)))
}

// manifest returns an object whose spec is written in YAML, as users write it, so that the field names are tested too.
func (env *testEnv) manifest(apiVersion, kind string, key client.ObjectKey, spec string) *unstructured.Unstructured {
	env.t.Helper()
	fields := map[string]any{}
	require.NoError(env.t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(spec, "\t", " ")), &fields))
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion,
		"kind":       kind,
		"metadata":   map[string]any{"namespace": key.Namespace, "name": key.Name},
		"spec":       fields,
	}}
}

// setData replaces all of a Secret's data.
func (env *testEnv) setData(secret *corev1.Secret, data map[string]string) {
	env.t.Helper()
	secret.Data, secret.StringData = nil, data
	require.NoError(env.t, env.hub.Client.Update(env.t.Context(), secret))
}

// secretNames lists the Secrets in a namespace, in order.
func (env *testEnv) secretNames(namespace string) []string {
	env.t.Helper()
	var secrets corev1.SecretList
	require.NoError(env.t, env.hub.Client.List(env.t.Context(), &secrets, client.InNamespace(namespace)))
	var names []string
	for _, secret := range secrets.Items {
		names = append(names, secret.Name)
	}
	return names
}

var serial atomic.Int32

// uniqueName returns prefix with a unique suffix of fixed length.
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
