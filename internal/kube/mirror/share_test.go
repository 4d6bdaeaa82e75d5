package mirror

import (
	"bytes"
	"hash/maphash"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestSharedValues(t *testing.T) {
	large := func(fill string) []byte { return bytes.Repeat([]byte(fill), minSharedSize) }
	newPool := func() *valuePool {
		return &valuePool{seed: maphash.MakeSeed(), first: map[valueKey]weak.Pointer[byte]{}}
	}

	t.Run("equal values of ConfigMaps are in memory once, also after a garbage collection", func(t *testing.T) {
		newConfigMap := func() *corev1.ConfigMap {
			return &corev1.ConfigMap{
				Data:       map[string]string{"text": strings.Repeat("a", minSharedSize), "short": "a", "empty": ""},
				BinaryData: map[string][]byte{"binary": large("b"), "empty": nil},
			}
		}
		first, second := newConfigMap(), newConfigMap()
		shareValues(first)
		runtime.GC()
		shareValues(second)

		assert.Equal(t, newConfigMap(), second)
		assert.Same(t, unsafe.StringData(first.Data["text"]), unsafe.StringData(second.Data["text"]))
		assert.Same(t, &first.BinaryData["binary"][0], &second.BinaryData["binary"][0])
	})

	t.Run("values with the same hash stay apart", func(t *testing.T) {
		pool, a, b := newPool(), large("a"), large("b")
		pool.loadOrStore(valueKey{maphash.Bytes(pool.seed, b), len(b)}, a)
		assert.Equal(t, large("b"), pool.share(b))
		runtime.KeepAlive(a)
	})

	t.Run("a value that is no longer used is forgotten", func(t *testing.T) {
		pool := newPool()
		pool.share(large("a"))
		require.Eventually(t, func() bool {
			runtime.GC()
			pool.mu.Lock()
			defer pool.mu.Unlock()
			return len(pool.first) == 0
		}, time.Minute, 10*time.Millisecond)
	})
}
