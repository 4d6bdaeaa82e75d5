package webhook

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// maxNameInVolume is how much of an import's name goes into a volume's. The rest of the 63 characters is for a prefix, a hash and a counter.
const maxNameInVolume = 40

// importNames returns the imports that a pod's annotation lists, each once.
func importNames(pod *corev1.Pod) ([]string, error) {
	var names []string
	for entry := range strings.SplitSeq(pod.Annotations[v1alpha1.ImportNameKey], ",") {
		name := strings.TrimSpace(entry)
		if name == "" || slices.Contains(names, name) {
			continue
		}
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, refusal.New(v1alpha1.ReasonInvalidSpec,
				"%q in the annotation %s is not the name of a ServiceAccountImport; list imports of the pod's own namespace, with commas between them",
				name, v1alpha1.ImportNameKey)
		}
		names = append(names, name)
	}
	return names, nil
}

// mountPatch returns the JSON patch that mounts the imports in all of a pod's containers.
// It only adds, so pod fields that this program does not know are preserved.
func mountPatch(spec *corev1.PodSpec, names []string) ([]jsonpatch.Operation, error) {
	b := patchBuilder{spec: spec.DeepCopy()}
	for _, name := range names {
		if err := b.mount(name, "initContainers", b.spec.InitContainers); err != nil {
			return nil, err
		}
		if err := b.mount(name, "containers", b.spec.Containers); err != nil {
			return nil, err
		}
	}
	return b.patch, nil
}

// patchBuilder changes a pod spec, and records each change as a patch operation.
type patchBuilder struct {
	spec  *corev1.PodSpec
	patch []jsonpatch.Operation
}

func (b *patchBuilder) mount(name, field string, containers []corev1.Container) error {
	folder := path.Join(v1alpha1.ImportMountRoot, name)
	for i := range containers {
		c := &containers[i]
		at := slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == folder })
		if at < 0 {
			mount := corev1.VolumeMount{Name: b.ensureVolume(name), MountPath: folder, ReadOnly: true}
			b.patch = append(b.patch, appendItem(&c.VolumeMounts, fmt.Sprintf("/spec/%s/%d/volumeMounts", field, i), mount))
			continue
		}
		// A subPath would never see a renewed token.
		if existing := c.VolumeMounts[at]; existing.SubPath != "" || existing.SubPathExpr != "" || !isImportVolume(b.findVolume(existing.Name), name) {
			return refusal.New(v1alpha1.ReasonConflict,
				"container %s mounts volume %s at %s, where ServiceAccountImport %s goes; remove that mount", c.Name, existing.Name, folder, name)
		}
	}
	return nil
}

// ensureVolume adds an import's volume if the pod lacks it, and returns the volume's name.
func (b *patchBuilder) ensureVolume(name string) string {
	sum := sha256.Sum256([]byte(name))
	base := fmt.Sprintf("import-%.*s-%x", maxNameInVolume, strings.ReplaceAll(name, ".", "-"), sum[:4])
	for n, candidate := 2, base; ; n, candidate = n+1, fmt.Sprintf("%s-%d", base, n) {
		switch existing := b.findVolume(candidate); {
		case existing == nil:
			b.patch = append(b.patch, appendItem(&b.spec.Volumes, "/spec/volumes", newVolume(candidate, name)))
			return candidate
		case isImportVolume(existing, name):
			return candidate
		}
	}
}

func (b *patchBuilder) findVolume(volume string) *corev1.Volume {
	if i := slices.IndexFunc(b.spec.Volumes, func(v corev1.Volume) bool { return v.Name == volume }); i >= 0 {
		return &b.spec.Volumes[i]
	}
	return nil
}

func isImportVolume(volume *corev1.Volume, name string) bool {
	return volume != nil && volume.Secret != nil && volume.Secret.SecretName == v1alpha1.ImportSecretName(name)
}

// newVolume lists the keys, so that the kubelet does not start the pod while the Secret exists without a token.
func newVolume(volume, name string) corev1.Volume {
	source := &corev1.SecretVolumeSource{SecretName: v1alpha1.ImportSecretName(name)}
	for _, key := range []string{
		v1alpha1.ImportKeyCA, v1alpha1.ImportKeyConfig, v1alpha1.ImportKeyNamespace, v1alpha1.ImportKeyServer, v1alpha1.ImportKeyToken,
	} {
		source.Items = append(source.Items, corev1.KeyToPath{Key: key, Path: key})
	}
	return corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{Secret: source}}
}

// appendItem appends to a list, and returns the operation that does the same to the list at a JSON pointer.
func appendItem[T any](list *[]T, pointer string, item T) jsonpatch.Operation {
	if *list = append(*list, item); len(*list) == 1 {
		return jsonpatch.NewOperation("add", pointer, []T{item})
	}
	return jsonpatch.NewOperation("add", pointer+"/-", item)
}
