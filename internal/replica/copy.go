package replica

import (
	"cmp"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/ownership"
	"kubeferry.dev/kubeferry/internal/refusal"
	"kubeferry.dev/kubeferry/internal/selector"
)

// Copy returns the object that a claim wants in a slot. It shares its values with the source.
func (c Claim) Copy(slot Slot) (client.Object, error) {
	obj, err := c.content()
	if err != nil {
		return nil, err
	}
	source := c.Feed.Object
	obj.SetNamespace(slot.Namespace)
	obj.SetName(slot.Name)
	obj.SetLabels(metadata(source.GetLabels(), c.Target.CopyLabels, c.Target.Labels))
	obj.SetAnnotations(metadata(source.GetAnnotations(), c.Target.CopyAnnotations, c.Target.Annotations))
	return obj, nil
}

func metadata(source map[string]string, copied selector.Patterns, added map[string]string) map[string]string {
	result := map[string]string{}
	for key, value := range source {
		if copied.Matches(key) && !ownership.Tracks(key) {
			result[key] = value
		}
	}
	maps.Copy(result, added)
	return result
}

func (c Claim) content() (client.Object, error) {
	switch source := c.Feed.Object.(type) {
	case *corev1.Secret:
		return c.secret(source)
	default:
		return nil, fmt.Errorf("a %T cannot be copied", source)
	}
}

func (c Claim) secret(source *corev1.Secret) (client.Object, error) {
	secret := &corev1.Secret{Type: cmp.Or(c.Target.Type, source.Type), Immutable: source.Immutable, Data: pick(source.Data, c.Target.Keys)}
	for _, key := range c.Target.Keys {
		if _, ok := source.Data[string(key.From)]; !ok {
			return nil, refusal.New(v1alpha1.ReasonKeyMissing, "%s has no key %q; add it, or take it out of keys", c.Feed.Ref, key.From)
		}
	}
	return secret, nil
}

// pick returns the keys of data that are asked for, under their new names. None asked for means all.
func pick[V string | []byte](data map[string]V, keys []v1alpha1.KeyMapping) map[string]V {
	if len(keys) == 0 {
		return data
	}
	picked := map[string]V{}
	for _, key := range keys {
		if value, ok := data[string(key.From)]; ok {
			picked[string(cmp.Or(key.To, key.From))] = value
		}
	}
	return picked
}
