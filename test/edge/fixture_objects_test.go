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
	// patience is generous, because other tests may be starting control planes on the same two cores.
	patience     = 2 * time.Minute
	pollInterval = 200 * time.Millisecond
)

// eventually ends the test unless all the assertions of check come to hold at once.
func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, pollInterval)
}

// ref names an object of any kind, in whichever cluster.
type ref struct{ apiVersion, kind, namespace, name string }

func namespace(name string) ref { return ref{"v1", "Namespace", "", name} }

func definition(name string) ref {
	return ref{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name}
}

func (r ref) at(namespace, name string) ref { return ref{r.apiVersion, r.kind, namespace, name} }

// with returns the object with some fields, given as the inside of a YAML flow mapping.
func (r ref) with(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{"+strings.ReplaceAll(fields, "\t", " ")+"}"), &obj.Object))
	obj.SetAPIVersion(r.apiVersion)
	obj.SetKind(r.kind)
	obj.SetNamespace(r.namespace)
	obj.SetName(r.name)
	return obj
}

// admin acts in one cluster as its administrator.
type admin struct {
	*testbed.Cluster
	t *testing.T
}

func (a admin) find(r ref) (*unstructured.Unstructured, error) {
	obj := r.with(a.t, "")
	return obj, a.Client.Get(a.t.Context(), client.ObjectKeyFromObject(obj), obj)
}

func (a admin) get(r ref) *unstructured.Unstructured {
	a.t.Helper()
	obj, err := a.find(r)
	require.NoError(a.t, err)
	return obj
}

// create waits for the kind to be served.
func (a admin) create(r ref, fields string) {
	a.t.Helper()
	var err error
	eventually(a.t, func(c *assert.CollectT) {
		err = a.Client.Create(a.t.Context(), r.with(a.t, fields))
		assert.False(c, meta.IsNoMatchError(err), err)
	})
	require.NoError(a.t, err)
}

func (a admin) mergePatch(r ref, fields string) client.Patch {
	a.t.Helper()
	data, err := r.with(a.t, fields).MarshalJSON()
	require.NoError(a.t, err)
	return client.RawPatch(types.MergePatchType, data)
}

func (a admin) patch(r ref, fields string) {
	a.t.Helper()
	require.NoError(a.t, a.Client.Patch(a.t.Context(), r.with(a.t, ""), a.mergePatch(r, fields)))
}

func (a admin) patchStatus(r ref, fields string) {
	a.t.Helper()
	require.NoError(a.t, a.Client.Status().Patch(a.t.Context(), r.with(a.t, ""), a.mergePatch(r, "status: {"+fields+"}")))
}

func (a admin) remove(refs ...ref) {
	a.t.Helper()
	for _, r := range refs {
		require.NoError(a.t, a.Client.Delete(a.t.Context(), r.with(a.t, ""), client.PropagationPolicy("Background")))
	}
}

func (a admin) apply(manifest string) {
	a.t.Helper()
	require.NoError(a.t, a.Apply(a.t.Context(), manifest))
}

// await waits for objects to exist, and returns the last.
func (a admin) await(refs ...ref) (obj *unstructured.Unstructured) {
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
func (a admin) awaitField(r ref, path, want string) (obj *unstructured.Unstructured) {
	a.t.Helper()
	eventually(a.t, func(c *assert.CollectT) {
		var err error
		obj, err = a.find(r)
		require.NoError(c, err)
		assert.Equal(c, want, field(obj, path), "%s of %v", path, r)
	})
	return obj
}

func (a admin) lacks(r ref) bool {
	_, err := a.find(r)
	return apierrors.IsNotFound(err)
}

func (a admin) awaitGone(refs ...ref) {
	a.t.Helper()
	for _, r := range refs {
		eventually(a.t, func(c *assert.CollectT) { assert.True(c, a.lacks(r), "%v is not gone", r) })
	}
}

// awaitDeleted does not wait for finalizers.
func (a admin) awaitDeleted(refs ...ref) {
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
