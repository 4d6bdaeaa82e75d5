package kubeconfig

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Query says where in a Secret to look.
type Query struct {
	// Key is the data key. If it is empty, the kubeconfig is found by content.
	Key string
	// Contexts picks contexts by name. If it is nil, the current context is taken.
	Contexts func(name string) bool
}

// Find returns an Entry for each chosen context of the kubeconfig in secret: at
// least one, sorted by context, and not yet vetted. The error wraps
// ErrNotKubeconfig, or is a refusal with the reason Pending or InvalidKubeconfig.
func Find(secret *corev1.Secret, q Query) ([]Entry, error) {
	from := secretOrigin(secret)
	if why := exclusion(secret); why != "" {
		return nil, from.notKubeconfig("%s", why)
	}
	if !Claims(secret) {
		return nil, from.notKubeconfig("it holds no kubeconfig (%s)", keysOf(secret))
	}

	key := q.Key
	var found bool
	if key == "" {
		key, found = bestKey(secret)
	} else {
		_, found = secret.Data[key]
	}
	switch {
	case usesSplitKeys(secret, q, key):
		return findSplit(secret, q)
	case !found && awaitsData(secret):
		return nil, from.pending()
	case !found:
		return nil, from.notKubeconfig("it has no key %s (%s)", quote(key), keysOf(secret))
	}
	return findUnder(secret, key, q)
}

// usesSplitKeys prefers a kubeconfig to the split keys, unless it is blank and they are enough to log in.
func usesSplitKeys(secret *corev1.Secret, q Query, key string) bool {
	switch {
	case !hasSplitKeys(secret):
		return false
	case q.Key != "":
		return q.Key == keyEndpoint
	default:
		return key == "" || blank(secret.Data[key]) && !splitCredential(secret).isZero()
	}
}

func findUnder(secret *corev1.Secret, key string, q Query) ([]Entry, error) {
	from := keyOrigin(secret, key)
	if blank(secret.Data[key]) {
		return nil, from.pending()
	}
	file, err := load(from, Unwrap(secret.Data[key]))
	if err != nil {
		return nil, err
	}
	if secret.Type == typeCrossplane && file.lacksServers() {
		return nil, from.pending()
	}
	entries, err := file.entries(q.Contexts)
	for i, e := range entries {
		e.Key = key
		entries[i] = withVclusterAddress(e, secret)
	}
	return entries, err
}

func keysOf(secret *corev1.Secret) string {
	if len(secret.Data) == 0 {
		return "it has no keys"
	}
	return "its keys are " + quoteAll(slices.Sorted(maps.Keys(secret.Data)))
}
