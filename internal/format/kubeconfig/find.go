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
	// Contexts selects contexts by name. If it is nil, the current context is used.
	Contexts func(name string) bool
}

// Find returns an Entry for each selected context of the kubeconfig in secret. There is at least one. They are sorted
// by context, and not yet validated. An error either wraps ErrNotKubeconfig or has the reason Pending or
// InvalidKubeconfig.
func Find(secret *corev1.Secret, q Query) ([]Entry, error) {
	from := secretOrigin(secret)
	if why := exclusionReason(secret); why != "" {
		return nil, from.notKubeconfig("%s", why)
	}
	if !Detect(secret) {
		return nil, from.notKubeconfig("it holds no kubeconfig (%s)", describeKeys(secret))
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
	case !found && isUnfilled(secret):
		return nil, from.pending()
	case !found:
		return nil, from.notKubeconfig("it has no key %s (%s)", quote(key), describeKeys(secret))
	}
	return findInKey(secret, key, q)
}

// usesSplitKeys reports whether to read the separate endpoint, clusterCA and credential keys instead of a kubeconfig. A
// kubeconfig is preferred, unless it is blank and those keys hold a credential.
func usesSplitKeys(secret *corev1.Secret, q Query, key string) bool {
	switch {
	case !hasSplitKeys(secret):
		return false
	case q.Key != "":
		return q.Key == keyEndpoint
	default:
		return key == "" || isBlank(secret.Data[key]) && !splitCredential(secret).isZero()
	}
}

func findInKey(secret *corev1.Secret, key string, q Query) ([]Entry, error) {
	from := keyOrigin(secret, key)
	if isBlank(secret.Data[key]) {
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

func describeKeys(secret *corev1.Secret) string {
	if len(secret.Data) == 0 {
		return "it has no keys"
	}
	return "its keys are " + quoteAll(slices.Sorted(maps.Keys(secret.Data)))
}
