package mirror

import (
	"bytes"
	"hash/maphash"
	"runtime"
	"slices"
	"sync"
	"unsafe"
	"weak"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// minSharedSize is the length from which sharing a value saves clearly more than its entry in a valuePool costs.
const minSharedSize = 1 << 10

// sharedValues serves all mirrors, because the copies of one source may be in many clusters.
var sharedValues = valuePool{seed: maphash.MakeSeed(), first: map[valueKey]weak.Pointer[byte]{}}

// shareValues makes the values of a Secret or ConfigMap use the same memory as equal values of
// other objects, so that a source with many copies is in memory once. Nobody may write to them afterwards.
func shareValues(obj client.Object) {
	switch obj := obj.(type) {
	case *corev1.Secret:
		for key, value := range obj.Data {
			obj.Data[key] = sharedValues.share(value)
		}
	case *corev1.ConfigMap:
		for key, value := range obj.BinaryData {
			obj.BinaryData[key] = sharedValues.share(value)
		}
		for key, value := range obj.Data {
			obj.Data[key] = sharedValues.shareString(value)
		}
	}
}

// valuePool finds values by their content, and does not keep them alive. It is safe for concurrent use.
// Package unique would not do: it takes no slices, and forgets a value unless its handle is stored, for which an API object has no field.
type valuePool struct {
	seed maphash.Seed

	mu sync.Mutex
	// first points to the first byte of each value.
	first map[valueKey]weak.Pointer[byte]
}

type valueKey struct {
	hash   uint64
	length int
}

// share returns an equal value that is still in use, or else value itself. The result has no spare capacity, so an append copies it.
func (p *valuePool) share(value []byte) []byte {
	if len(value) < minSharedSize {
		return value
	}
	// The comparison rules out a collision of hashes.
	if known := p.loadOrStore(valueKey{maphash.Bytes(p.seed, value), len(value)}, value); bytes.Equal(known, value) {
		value = known
	}
	return slices.Clip(value)
}

func (p *valuePool) shareString(value string) string {
	shared := p.share(unsafe.Slice(unsafe.StringData(value), len(value)))
	return unsafe.String(unsafe.SliceData(shared), len(shared))
}

// loadOrStore returns the value that is stored under key. If there is none, it stores and returns value.
func (p *valuePool) loadOrStore(key valueKey, value []byte) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if first := p.first[key].Value(); first != nil {
		return unsafe.Slice(first, key.length)
	}
	p.first[key] = weak.Make(&value[0])
	runtime.AddCleanup(&value[0], p.forget, key)
	return value
}

// forget removes the entry of a value that has been garbage collected, unless an equal value has been stored since.
func (p *valuePool) forget(key valueKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.first[key].Value() == nil {
		delete(p.first, key)
	}
}
