package access

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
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
	return sets.List(sets.New(k...).Insert(other...))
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

// Permit is what grants give a reader. The zero Permit gives everything.
type Permit struct {
	// Keys may be read.
	Keys Keys
	// Kept may stay where they were copied to. They add to Keys those of the grants that are paused, or cannot be judged.
	Kept Keys
	// Why is what is amiss with those grants.
	Why error
}

// Holds returns why a copy of these keys must stay as it is, or nil if it need not.
func (p Permit) Holds(keys []string) error {
	if p.Kept.Allow(keys...) && !p.Keys.Allow(keys...) {
		return p.Why
	}
	return nil
}

// MayRead judges a read. A NotAllowed refusal is final. Any other error leaves things as they are, within the Permit's Kept.
func (p Policy) MayRead(r Read, grants []Grant) (Permit, error) {
	permit := Permit{Keys: Keys{}, Kept: Keys{}}
	trusted := p.Trusts(r.By)
	if !trusted && r.Kind != "Secret" && r.Kind != "ConfigMap" {
		return permit, refusal.New(v1alpha1.ReasonNotAllowed,
			"a %s is replicated only by rules in a trusted namespace, and %s is none; add it to --trusted-namespaces", r.Kind, r.By)
	}
	if r.By == r.Namespace || trusted && !r.NeedsGrant {
		return Permit{}, nil
	}

	var granted bool
	for _, grant := range grants {
		covered, doubt := grant.Covers(r.By, r.ByObject)
		if !covered && doubt == nil {
			continue
		}
		permit.Kept = permit.Kept.union(grant.Keys)
		if why := cmp.Or(doubt, grant.Paused); why != nil {
			permit.Why = cmp.Or(permit.Why, why)
		} else {
			granted, permit.Keys = true, permit.Keys.union(grant.Keys)
		}
	}
	if granted {
		return permit, nil
	}
	// The same words whether or not the source exists, which is not this namespace's to know.
	return permit, cmp.Or(permit.Why, refusal.New(v1alpha1.ReasonNotAllowed,
		"nothing in namespace %s lets %s read %s %s; ask its owners for a ReplicationSourceConfig that lists both", r.Namespace, r.By, r.Kind, r.Name))
}
