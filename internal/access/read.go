package access

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/refusal"
)

// Grant is one permission to read one source.
type Grant struct {
	// Covers reports whether a namespace may read. An error means that it cannot
	// tell. namespace is nil where its labels are not known.
	Covers func(name string, namespace *corev1.Namespace) (bool, error)
	Keys   Keys
	// Paused is why nothing new goes through the grant, although it stands.
	Paused error
}

// Keys are the data keys that may be read. Nil is all of them.
type Keys []string

// Allow reports whether every one of keys may be read.
func (k Keys) Allow(keys ...string) bool {
	return k == nil || !slices.ContainsFunc(keys, func(key string) bool { return !slices.Contains(k, key) })
}

func (k Keys) union(other Keys) Keys {
	if k == nil || other == nil {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(k, other))))
}

// Read is a rule's wish to read a source.
type Read struct {
	// By is the rule's namespace, and ByObject that namespace if it is known.
	By       string
	ByObject *corev1.Namespace
	// Kind, Namespace and Name are the source's.
	Kind, Namespace, Name string
	// NeedsGrant makes trust no substitute for a grant.
	NeedsGrant bool
}

// MayRead returns the keys that may be read. A NotAllowed refusal is final. Any
// other error leaves things as they are; the keys then bound what may stay.
func (p Policy) MayRead(r Read, grants []Grant) (Keys, error) {
	trusted := p.Trusts(r.By)
	if !trusted && r.Kind != "Secret" && r.Kind != "ConfigMap" {
		return nil, refusal.New(v1alpha1.ReasonNotAllowed,
			"a %s is replicated only by rules in a trusted namespace, and %s is none; add it to --trusted-namespaces", r.Kind, r.By)
	}
	if r.By == r.Namespace || trusted && !r.NeedsGrant {
		return nil, nil
	}

	active, held, doubtful := Keys{}, Keys{}, Keys{}
	var granted bool
	var paused, doubt error
	for _, grant := range grants {
		switch covered, err := grant.Covers(r.By, r.ByObject); {
		case err != nil:
			doubt, doubtful = cmp.Or(doubt, err), doubtful.union(grant.Keys)
		case covered && grant.Paused != nil:
			paused, held = cmp.Or(paused, grant.Paused), held.union(grant.Keys)
		case covered:
			granted, active = true, active.union(grant.Keys)
		}
	}
	switch {
	case granted && (active == nil || held != nil && active.Allow(held...)):
		return active, nil
	case granted:
		return active.union(held), paused
	case paused != nil, doubt != nil:
		return held.union(doubtful), cmp.Or(paused, doubt)
	}
	// The same words whether or not the source exists, which is not this namespace's to know.
	return Keys{}, refusal.New(v1alpha1.ReasonNotAllowed,
		"nothing in namespace %s lets %s read %s %s; ask its owners for a ReplicationSourceConfig that lists both", r.Namespace, r.By, r.Kind, r.Name)
}
