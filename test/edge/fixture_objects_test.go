package edge

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/test/testbed"
)

const (
	// waitTimeout is generous, because other tests may be starting control planes on the same two cores.
	waitTimeout  = 3 * time.Minute
	pollInterval = 200 * time.Millisecond
)

// eventually retries check until all its assertions pass, and fails the test on timeout.
func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, waitTimeout, pollInterval)
}

// ref identifies an object of any kind, independent of the cluster.
type ref struct{ apiVersion, kind, namespace, name string }

func namespace(name string) ref { return ref{"v1", "Namespace", "", name} }

func crdRef(name string) ref {
	return ref{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name}
}

func (r ref) renamed(namespace, name string) ref { return ref{r.apiVersion, r.kind, namespace, name} }

// object builds the object. fields is the content of a YAML flow mapping, such as `data: {a: b}`.
func (r ref) object(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{"+strings.ReplaceAll(fields, "\t", " ")+"}"), &obj.Object))
	obj.SetAPIVersion(r.apiVersion)
	obj.SetKind(r.kind)
	obj.SetNamespace(r.namespace)
	obj.SetName(r.name)
	return obj
}

// adminClient accesses one cluster as an administrator. Most of its methods fail the test on error.
type adminClient struct {
	*testbed.Cluster
	t *testing.T
}

func (a adminClient) find(r ref) (*unstructured.Unstructured, error) {
	obj := r.object(a.t, "")
	return obj, a.Client.Get(a.t.Context(), client.ObjectKeyFromObject(obj), obj)
}

func (a adminClient) get(r ref) *unstructured.Unstructured {
	a.t.Helper()
	obj, err := a.find(r)
	require.NoError(a.t, err)
	return obj
}

// create creates an object, retrying until its kind is served.
func (a adminClient) create(r ref, fields string) {
	a.t.Helper()
	var err error
	eventually(a.t, func(c *assert.CollectT) {
		err = a.Client.Create(a.t.Context(), r.object(a.t, fields))
		assert.False(c, meta.IsNoMatchError(err), err)
	})
	require.NoError(a.t, err)
}

func (a adminClient) mergePatch(r ref, fields string) client.Patch {
	a.t.Helper()
	data, err := r.object(a.t, fields).MarshalJSON()
	require.NoError(a.t, err)
	return client.RawPatch(types.MergePatchType, data)
}

func (a adminClient) patch(r ref, fields string) {
	a.t.Helper()
	require.NoError(a.t, a.Client.Patch(a.t.Context(), r.object(a.t, ""), a.mergePatch(r, fields)))
}

func (a adminClient) patchStatus(r ref, fields string) {
	a.t.Helper()
	require.NoError(a.t, a.Client.Status().Patch(a.t.Context(), r.object(a.t, ""), a.mergePatch(r, "status: {"+fields+"}")))
}

func (a adminClient) delete(refs ...ref) {
	a.t.Helper()
	for _, r := range refs {
		require.NoError(a.t, a.Client.Delete(a.t.Context(), r.object(a.t, ""), client.PropagationPolicy("Background")))
	}
}

// apply applies a manifest, and waits until any kinds that it adds are served.
func (a adminClient) apply(manifest string) {
	a.t.Helper()
	require.NoError(a.t, a.Apply(a.t.Context(), manifest))
	require.NoError(a.t, a.WaitForCRDs(a.t.Context()))
}

// await waits for objects to exist, and returns the last.
func (a adminClient) await(refs ...ref) (obj *unstructured.Unstructured) {
	a.t.Helper()
	for _, r := range refs {
		eventually(a.t, func(c *assert.CollectT) {
			var err error
			obj, err = a.find(r)
			assert.NoError(c, err)
		})
	}
	return obj
}

// awaitField waits for a field, given by its dotted path, to print as want.
func (a adminClient) awaitField(r ref, path, want string) (obj *unstructured.Unstructured) {
	a.t.Helper()
	eventually(a.t, func(c *assert.CollectT) {
		var err error
		obj, err = a.find(r)
		require.NoError(c, err)
		assert.Equal(c, want, field(obj, path), "%s of %v", path, r)
	})
	return obj
}

func (a adminClient) isAbsent(r ref) bool {
	_, err := a.find(r)
	return apierrors.IsNotFound(err)
}

func (a adminClient) awaitGone(refs ...ref) {
	a.t.Helper()
	for _, r := range refs {
		eventually(a.t, func(c *assert.CollectT) { assert.True(c, a.isAbsent(r), "%v is not gone", r) })
	}
}

// awaitDeleted waits until the objects are gone or terminating.
func (a adminClient) awaitDeleted(refs ...ref) {
	a.t.Helper()
	for _, r := range refs {
		eventually(a.t, func(c *assert.CollectT) {
			obj, err := a.find(r)
			assert.True(c, apierrors.IsNotFound(err) || obj.GetDeletionTimestamp() != nil, "%v is not deleted", r)
		})
	}
}

// field prints the field at a dotted path. One that is missing is empty.
func field(obj *unstructured.Unstructured, path string) string {
	value, found, _ := unstructured.NestedFieldNoCopy(obj.Object, strings.Split(path, ".")...)
	if !found {
		return ""
	}
	return fmt.Sprint(value)
}
