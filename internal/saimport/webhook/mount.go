package webhook

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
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

// maxNameInVolume is how many characters of an import's name go into the name of its volume. A volume name may have 63, and also
// needs room for a prefix, a hash and a counter.
const maxNameInVolume = 40

// importNames returns the names of the ServiceAccountImports that a pod's annotation lists, each once.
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

// mountPatch returns the JSON patch that mounts the imports in all of a pod's containers. It compares the decoded pod with a changed
// copy, and not with the request's raw JSON. The raw JSON may have fields that this program does not know, and a patch made against
// it would remove them.
func mountPatch(spec *corev1.PodSpec, names []string) ([]jsonpatch.Operation, error) {
	mounted := spec.DeepCopy()
	for _, name := range names {
		if err := cmp.Or(mount(mounted, mounted.InitContainers, name), mount(mounted, mounted.Containers, name)); err != nil {
			return nil, err
		}
	}
	before, beforeErr := json.Marshal(corev1.Pod{Spec: *spec})
	after, afterErr := json.Marshal(corev1.Pod{Spec: *mounted})
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		return nil, err
	}
	return jsonpatch.CreatePatch(before, after)
}

// mount mounts an import in each of containers, which belong to spec, and adds the volume to spec if it is needed. A container that
// already mounts the import's whole Secret at that path is left alone. Any other mount at that path is an error.
func mount(spec *corev1.PodSpec, containers []corev1.Container, importName string) error {
	folder := path.Join(v1alpha1.ImportMountRoot, importName)
	for i := range containers {
		c := &containers[i]
		at := slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == folder })
		if at < 0 {
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: ensureVolume(spec, importName), MountPath: folder, ReadOnly: true})
			continue
		}
		existing := c.VolumeMounts[at]
		usesSubPath := existing.SubPath != "" || existing.SubPathExpr != "" // The kubelet never updates a subPath mount, so its token would expire.
		if usesSubPath || !isImportVolume(findVolume(spec, existing.Name), importName) {
			return refusal.New(v1alpha1.ReasonConflict,
				"container %s mounts volume %s at %s, where ServiceAccountImport %s goes; remove that mount", c.Name, existing.Name, folder, importName)
		}
	}
	return nil
}

// ensureVolume adds an import's volume if the pod lacks it, and returns the volume's name.
func ensureVolume(spec *corev1.PodSpec, importName string) string {
	sum := sha256.Sum256([]byte(importName))
	base := fmt.Sprintf("import-%.*s-%x", maxNameInVolume, strings.ReplaceAll(importName, ".", "-"), sum[:4])
	// If another volume has that name, try base-2, base-3 and so on.
	candidate := base
	for suffix := 2; ; suffix++ {
		switch existing := findVolume(spec, candidate); {
		case existing == nil:
			spec.Volumes = append(spec.Volumes, newVolume(candidate, importName))
			return candidate
		case isImportVolume(existing, importName):
			return candidate
		}
		candidate = fmt.Sprintf("%s-%d", base, suffix)
	}
}

func findVolume(spec *corev1.PodSpec, volumeName string) *corev1.Volume {
	if i := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == volumeName }); i >= 0 {
		return &spec.Volumes[i]
	}
	return nil
}

func isImportVolume(volume *corev1.Volume, importName string) bool {
	return volume != nil && volume.Secret != nil && volume.Secret.SecretName == v1alpha1.ImportSecretName(importName)
}

// newVolume returns the volume for an import's Secret. That Secret can exist without a token, so the volume lists its keys: the
// kubelet does not start a pod while a listed key is missing.
func newVolume(volumeName, importName string) corev1.Volume {
	source := &corev1.SecretVolumeSource{SecretName: v1alpha1.ImportSecretName(importName)}
	for _, key := range []string{
		v1alpha1.ImportKeyCA, v1alpha1.ImportKeyConfig, v1alpha1.ImportKeyNamespace, v1alpha1.ImportKeyServer, v1alpha1.ImportKeyToken,
	} {
		source.Items = append(source.Items, corev1.KeyToPath{Key: key, Path: key})
	}
	return corev1.Volume{Name: volumeName, VolumeSource: corev1.VolumeSource{Secret: source}}
}
