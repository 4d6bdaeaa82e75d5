package webhook

import (
	"encoding/json"
	"path"
	"strings"
	"testing"

	applier "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// applyMountPatch returns the patched pod, as JSON and as a spec. It also checks that patching it again changes nothing.
func applyMountPatch(t *testing.T, manifest string, names ...string) (string, corev1.PodSpec) {
	t.Helper()
	var before, after corev1.Pod
	require.NoError(t, json.Unmarshal([]byte(manifest), &before))
	operations, err := mountPatch(&before.Spec, names)
	require.NoError(t, err)
	text, err := json.Marshal(operations)
	require.NoError(t, err)
	patch, err := applier.DecodePatch(text)
	require.NoError(t, err)
	text, err = patch.Apply([]byte(manifest))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &after))

	again, err := mountPatch(&after.Spec, names)
	require.NoError(t, err)
	assert.Empty(t, again, "a second call changes something")
	return string(text), after.Spec
}

func TestMountPatch(t *testing.T) {
	const plain = `{"spec": {"containers": [{"name": "app"}]}}`

	t.Run("unknown fields are preserved", func(t *testing.T) {
		text, _ := applyMountPatch(t, `{"spec": {"unknown": 1, "volumes": [{"name": "v", "unknown": 2}],
			"containers": [{"name": "app", "unknown": 3, "volumeMounts": [{"name": "v", "mountPath": "/v", "unknown": 4}]}]}}`, "a", "b")
		assert.Equal(t, 4, strings.Count(text, `"unknown"`))
	})

	t.Run("long and dotted names give valid volumes that differ", func(t *testing.T) {
		long := strings.Repeat("x", 62)
		_, spec := applyMountPatch(t, plain, "a.b", "a-b", long+"1", long+"2")
		seen := map[string]bool{}
		for _, volume := range spec.Volumes {
			assert.Empty(t, validation.IsDNS1123Label(volume.Name))
			seen[volume.Name] = true
		}
		assert.Len(t, seen, 4)
	})

	t.Run("an existing volume of the same name is left alone", func(t *testing.T) {
		_, first := applyMountPatch(t, plain, "a")
		_, spec := applyMountPatch(t, `{"spec": {"containers": [{"name": "app"}], "volumes": [{"name": "`+first.Volumes[0].Name+`", "emptyDir": {}}]}}`, "a")
		require.Len(t, spec.Volumes, 2)
		assert.NotEqual(t, spec.Volumes[0].Name, spec.Volumes[1].Name)
		assert.Equal(t, spec.Volumes[1].Name, spec.Containers[0].VolumeMounts[0].Name)
	})

	t.Run("a container that another webhook adds later shares the volume", func(t *testing.T) {
		text, _ := applyMountPatch(t, plain, "a")
		_, spec := applyMountPatch(t, strings.Replace(text, `"containers":[`, `"containers":[{"name":"sidecar"},`, 1), "a")
		require.Len(t, spec.Containers, 2)
		assert.Len(t, spec.Volumes, 1)
		assert.Equal(t, spec.Containers[1].VolumeMounts, spec.Containers[0].VolumeMounts)
	})

	t.Run("anything but the whole Secret at an import's path is a conflict", func(t *testing.T) {
		folder := path.Join(v1alpha1.ImportMountRoot, "a")
		for _, mount := range []corev1.VolumeMount{{Name: "other", MountPath: folder + "/"}, {Name: "own", MountPath: folder, SubPath: "token"}} {
			_, err := mountPatch(&corev1.PodSpec{
				Volumes:    []corev1.Volume{newVolume("own", "a"), newVolume("other", "b")},
				Containers: []corev1.Container{{Name: "app", VolumeMounts: []corev1.VolumeMount{mount}}},
			}, []string{"a"})
			assert.True(t, refusal.Is(err, v1alpha1.ReasonConflict), "%+v: %v", mount, err)
		}
	})
}

func TestImportNames(t *testing.T) {
	parse := func(list string) ([]string, error) {
		return importNames(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.ImportNameKey: list}}})
	}
	names, err := parse(" b, a,,b,\n")
	require.NoError(t, err)
	assert.Equal(t, []string{"b", "a"}, names)

	for _, list := range []string{"team/a", "a b", "A", ".."} {
		_, err := parse(list)
		assert.True(t, refusal.Is(err, v1alpha1.ReasonInvalidSpec), "%s: %v", list, err)
	}
}
