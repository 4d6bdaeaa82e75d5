package writer

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/ownership"
)

// difference says what it takes to get from one object to another.
type difference int

const (
	same difference = iota
	different
	// incompatible changes a field that the server holds immutable.
	incompatible
)

func differsIf(changed bool) difference {
	if changed {
		return different
	}
	return same
}

// fieldsOf lists the fields that writing obj claims.
func fieldsOf(obj client.Object) ownership.Written {
	written := ownership.Written{Labels: slices.Sorted(maps.Keys(obj.GetLabels())), Annotations: slices.Sorted(maps.Keys(obj.GetAnnotations()))}
	if secret, ok := obj.(*corev1.Secret); ok {
		written.Keys = slices.Sorted(maps.Keys(secret.Data))
	}
	return written
}

// merge lays want over obj, and takes away what was written before and is wanted no longer.
func merge(obj, want client.Object, before ownership.Written) difference {
	labels := overlay(obj.GetLabels(), want.GetLabels(), before.Labels)
	annotations := overlay(obj.GetAnnotations(), want.GetAnnotations(), before.Annotations)
	diff := differsIf(!maps.Equal(labels, obj.GetLabels()) || !maps.Equal(annotations, obj.GetAnnotations()))
	obj.SetLabels(labels)
	obj.SetAnnotations(annotations)
	return max(diff, mergeContent(obj, want, before.Keys))
}

//nolint:forcetypeassert // Both objects are of the place's kind.
func mergeContent(obj, want client.Object, before []string) difference {
	switch obj := obj.(type) {
	case *corev1.Secret:
		return mergeSecret(obj, want.(*corev1.Secret), before)
	default:
		panic(fmt.Sprintf("writer: no merge for %T", obj))
	}
}

func mergeSecret(obj, want *corev1.Secret, before []string) difference {
	data := overlay(obj.Data, want.Data, before)
	changed := !maps.EqualFunc(data, obj.Data, bytes.Equal)
	obj.Data = data
	diff := mergeImmutable(&obj.Immutable, want.Immutable, changed)
	if want.Type != "" && want.Type != obj.Type {
		obj.Type = want.Type
		return incompatible
	}
	return diff
}

// mergeImmutable sets the immutable flag if it is wanted. It never clears it, since that takes a new object.
func mergeImmutable(flag **bool, want *bool, dataChanged bool) difference {
	switch {
	case ptr.Deref(*flag, false) && dataChanged:
		return incompatible
	case ptr.Deref(want, false) && !ptr.Deref(*flag, false):
		*flag = new(true)
		return different
	}
	return differsIf(dataChanged)
}

// overlay returns have with want laid over it, less the keys of before that want lacks.
func overlay[V string | []byte](have, want map[string]V, before []string) map[string]V {
	result := make(map[string]V, len(have)+len(want))
	maps.Copy(result, have)
	for _, key := range before {
		delete(result, key)
	}
	maps.Copy(result, want)
	return result
}

func sameMetadata(a, b client.Object) bool {
	return maps.Equal(a.GetLabels(), b.GetLabels()) && maps.Equal(a.GetAnnotations(), b.GetAnnotations())
}
