package replication

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/selector"
)

// Copy is the object that a claim wants at a destination. It shares its values with the source.
type Copy struct {
	change.Object
	// Reads are the source's keys that went into it, if they came through a grant.
	Reads []string
}

// Copy makes the copy for a claim that has no Err.
func (c Claim) Copy(dest Destination) (Copy, error) {
	source, original := c.Source, c.Source.Object
	keys, err := c.keys()
	if err != nil {
		return Copy{}, err
	}
	obj, err := c.content(keys)
	if err != nil {
		return Copy{}, err
	}
	obj.SetNamespace(dest.Namespace)
	obj.SetName(dest.Name)
	obj.SetLabels(c.metadata(original.GetLabels(), c.Target.CopyLabels, c.Target.Labels))
	obj.SetAnnotations(c.metadata(original.GetAnnotations(), c.Target.CopyAnnotations, c.Target.Annotations))
	if c.Target.KeepOwners && dest.Cluster.Name == v1alpha1.InCluster {
		obj.SetOwnerReferences(source.Owners)
	}

	made := Copy{Object: obj}
	// Record the keys that were read from another namespace, so that a grant which is narrowed later can be enforced.
	if source.Ref.Namespace != source.Owner.Namespace && source.Owner.Kind != v1alpha1.KindSecretSynchronizer {
		for _, key := range keys {
			made.Reads = append(made.Reads, string(key.From))
		}
	}
	return made, nil
}

// metadata returns the copy's labels or annotations: those of the source that match copied, and then added. It leaves
// out the keys by which other tools track the source, and privileged keys unless the rule's namespace is trusted.
func (c Claim) metadata(source map[string]string, copied selector.Patterns, added map[string]string) map[string]string {
	trusted := c.Source.Policy.Trusts(c.Source.Owner.Namespace)
	result := map[string]string{}
	for key, value := range source {
		if copied.Matches(key) && !ownership.Tracks(key) && (trusted || !access.Privileged(key)) {
			result[key] = value
		}
	}
	maps.Copy(result, added)
	return result
}

// keys returns the data keys to copy: those that the target lists, or else all that the grant lets through.
func (c Claim) keys() ([]v1alpha1.KeyMapping, error) {
	present := DataKeys(c.Source.Object)
	for _, key := range c.Target.Keys {
		switch from := string(key.From); {
		case !c.Source.Keys.Allow(from):
			return nil, refusal.New(v1alpha1.ReasonNotAllowed, "the grant for %s does not cover the key %q; have it widened, or take the key out of keys", c.Source.Ref, from)
		case !slices.Contains(present, from):
			return nil, refusal.New(v1alpha1.ReasonKeyMissing, "%s has no key %q; add it, or take it out of keys", c.Source.Ref, from)
		}
	}
	if len(c.Target.Keys) > 0 {
		return c.Target.Keys, nil
	}
	var keys []v1alpha1.KeyMapping
	for _, key := range present {
		if c.Source.Keys.Allow(key) {
			keys = append(keys, v1alpha1.KeyMapping{From: v1alpha1.DataKey(key)})
		}
	}
	return keys, nil
}

// DataKeys returns the keys of a Secret or a ConfigMap, sorted.
func DataKeys(obj change.Object) (keys []string) {
	switch obj := obj.(type) {
	case *corev1.Secret:
		keys = slices.Collect(maps.Keys(obj.Data))
	case *corev1.ConfigMap:
		keys = slices.AppendSeq(slices.Collect(maps.Keys(obj.Data)), maps.Keys(obj.BinaryData))
	}
	slices.Sort(keys)
	return keys
}

// content returns a new object of the source's kind, with the content to copy and no metadata.
func (c Claim) content(keys []v1alpha1.KeyMapping) (change.Object, error) {
	// A placeholder belongs to its user, who has set the fields that cannot be changed later.
	placeholder := c.Source.Placeholder
	switch source := c.Source.Object.(type) {
	case *corev1.Secret:
		if placeholder {
			return &corev1.Secret{Data: pick(source.Data, keys)}, nil
		}
		return c.secret(source, keys)
	case *corev1.ConfigMap:
		made := &corev1.ConfigMap{Data: pick(source.Data, keys), BinaryData: pick(source.BinaryData, keys)}
		if !placeholder {
			made.Immutable = source.Immutable
		}
		return made, nil
	case *rbacv1.Role:
		return &rbacv1.Role{Rules: source.Rules}, nil
	case *rbacv1.RoleBinding:
		made := &rbacv1.RoleBinding{Subjects: source.Subjects}
		if !placeholder {
			made.RoleRef = source.RoleRef
		}
		return made, nil
	case *corev1.ServiceAccount:
		return &corev1.ServiceAccount{ImagePullSecrets: source.ImagePullSecrets}, nil
	default:
		return nil, fmt.Errorf("a %T cannot be copied", source)
	}
}

func (c Claim) secret(source *corev1.Secret, keys []v1alpha1.KeyMapping) (change.Object, error) {
	secret := &corev1.Secret{Type: cmp.Or(c.Target.Type, source.Type), Immutable: source.Immutable, Data: pick(source.Data, keys)}
	if secret.Type == corev1.SecretTypeServiceAccountToken {
		return nil, refusal.New(v1alpha1.ReasonInvalidSpec,
			"a copy of %s with the type %s would be deleted or refilled by the token controller; give the target another type, such as Opaque", c.Source.Ref, secret.Type)
	}
	if c.Target.Type == "" && !hasRequiredKeys(secret) {
		secret.Type = corev1.SecretTypeOpaque // The server would refuse the source's type without those keys.
	}
	return secret, nil
}

// hasRequiredKeys reports whether a Secret has the keys that its type calls for.
func hasRequiredKeys(secret *corev1.Secret) bool {
	has := func(key string) bool {
		_, ok := secret.Data[key]
		return ok
	}
	switch secret.Type {
	case corev1.SecretTypeTLS:
		return has(corev1.TLSCertKey) && has(corev1.TLSPrivateKeyKey)
	case corev1.SecretTypeBasicAuth:
		return has(corev1.BasicAuthUsernameKey) || has(corev1.BasicAuthPasswordKey)
	case corev1.SecretTypeSSHAuth:
		return has(corev1.SSHAuthPrivateKey)
	case corev1.SecretTypeDockerConfigJson:
		return has(corev1.DockerConfigJsonKey)
	case corev1.SecretTypeDockercfg:
		return has(corev1.DockerConfigKey)
	default:
		return true
	}
}

// pick returns those of keys that data has, under their new names.
func pick[V string | []byte](data map[string]V, keys []v1alpha1.KeyMapping) map[string]V {
	picked := make(map[string]V, len(data))
	for _, key := range keys {
		if value, ok := data[string(key.From)]; ok {
			picked[string(cmp.Or(key.To, key.From))] = value
		}
	}
	return picked
}
