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
	// Covers reports whether a namespace may read. An error means that the answer
	// is not known. namespace is nil if its labels are not known.
	Covers func(name string, namespace *corev1.Namespace) (bool, error)
	Keys   Keys
	// Paused is why the grant allows no new reads. Existing copies may stay.
	Paused error
}

// Keys are the data keys that may be read. Nil means all keys.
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

// Read describes a rule that wants to read a source.
type Read struct {
	// By is the rule's namespace, and ByObject that namespace if it is known.
	By       string
	ByObject *corev1.Namespace
	// Kind, Namespace and Name are the source's.
	Kind, Namespace, Name string
	// NeedsGrant requires a grant even if the rule's namespace is trusted.
	NeedsGrant bool
}

// Permit is the access that all grants together give a rule. The zero Permit allows every key.
type Permit struct {
	// Keys may be read.
	Keys Keys
	// Kept may stay in existing copies. They are Keys, plus the keys of grants that are paused or cannot be evaluated.
	Kept Keys
	// Why is the first such grant's error.
	Why error
}

// Holds returns an error if only a paused or invalid grant allows these keys. The copy is then neither updated nor deleted.
func (p Permit) Holds(keys []string) error {
	if p.Kept.Allow(keys...) && !p.Keys.Allow(keys...) {
		return p.Why
	}
	return nil
}

// MayRead checks a read against the grants. A NotAllowed refusal is final.
// After any other error, existing copies stay if Permit.Kept allows their keys.
func (p Policy) MayRead(r Read, grants []Grant) (Permit, error) {
	permit := Permit{Keys: Keys{}, Kept: Keys{}}
	trusted := p.Trusts(r.By)
	if !trusted && r.Kind != "Secret" && r.Kind != "ConfigMap" {
		return permit, refusal.New(v1alpha1.ReasonNotAllowed,
			"a %s is replicated only by rules in a trusted namespace, and %s is not one; add it to --trusted-namespaces", r.Kind, r.By)
	}
	if r.By == r.Namespace || trusted && !r.NeedsGrant {
		return Permit{}, nil
	}

	var granted bool
	for _, grant := range grants {
		covered, err := grant.Covers(r.By, r.ByObject)
		if !covered && err == nil {
			continue
		}
		permit.Kept = permit.Kept.union(grant.Keys)
		if why := cmp.Or(err, grant.Paused); why != nil {
			permit.Why = cmp.Or(permit.Why, why)
		} else {
			granted, permit.Keys = true, permit.Keys.union(grant.Keys)
		}
	}
	if granted {
		return permit, nil
	}
	// Use the same message whether or not the source exists, so that it does not reveal which objects do.
	return permit, cmp.Or(permit.Why, refusal.New(v1alpha1.ReasonNotAllowed,
		"nothing in namespace %s lets %s read %s %s; ask its owners for a ReplicationSourceConfig that lists both", r.Namespace, r.By, r.Kind, r.Name))
}
