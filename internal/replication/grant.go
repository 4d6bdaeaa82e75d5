package replication

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/selector"
)

// Grants holds the grants of one ReplicationSourceConfig: its permissions for other namespaces to read objects in its own.
type Grants struct {
	Owner ownership.Owner
	// Resource has the UID and the generation that the grants were read from. It is nil once the resource is deleted.
	Resource metav1.Object
	BySource map[Ref][]access.Grant
	// Fault says that the resource is suspended or has an invalid pattern. Its valid patterns still apply.
	Fault error
	// Expires is when the grants of a deleted resource end. It is zero while the resource exists.
	Expires time.Time
}

// Deleted returns the grants as they are for a moment after their resource has gone, in case it is being
// replaced, as by `kubectl replace --force`. They allow nothing new, and the existing copies stay.
func (g Grants) Deleted(expires time.Time) Grants {
	deleted := Grants{Owner: g.Owner, BySource: map[Ref][]access.Grant{}, Expires: expires}
	paused := refusal.New(v1alpha1.ReasonPending, "%s has just been deleted", g.Owner)
	for ref, grants := range g.BySource {
		for _, grant := range grants {
			grant.Paused = paused
			deleted.BySource[ref] = append(deleted.BySource[ref], grant)
		}
	}
	return deleted
}

// ForSourceConfig returns the grants of a resource. Any problem with it is reported in the result's Fault.
func ForSourceConfig(config *v1alpha1.ReplicationSourceConfig) Grants {
	g := Grants{Owner: ownership.OwnerOf(v1alpha1.KindReplicationSourceConfig, config), BySource: map[Ref][]access.Grant{}}
	g.Resource = &metav1.ObjectMeta{UID: config.UID, Generation: config.Generation}
	var patterns []selector.Patterns
	var invalid, paused error
	for i, allowed := range config.Spec.AllowedNamespaces {
		pattern, err := selector.Compile(allowed.Name)
		if err != nil && invalid == nil {
			invalid = refusal.New(v1alpha1.ReasonInvalidSpec, "%s: spec.allowedNamespaces[%d]: %v", g.Owner, i, err)
		}
		patterns = append(patterns, pattern)
	}
	if config.Spec.Suspend {
		paused = refusal.New(v1alpha1.ReasonSuspended, "%s is suspended, so the copies that it allowed stay as they are; unset its spec.suspend to go on", g.Owner)
	}
	g.Fault = cmp.Or(invalid, paused)

	covers := func(name string, _ *corev1.Namespace) (bool, error) {
		for _, pattern := range patterns {
			if pattern.Matches(name) {
				return true, nil
			}
		}
		return false, invalid // The invalid pattern may have been meant to match, so the answer is not known.
	}
	for _, source := range config.Spec.Sources {
		grant := access.Grant{Covers: covers, Paused: paused}
		for _, key := range source.Keys {
			grant.Keys = append(grant.Keys, string(key))
		}
		ref := RefTo(source.LocalSource, config.Namespace)
		g.BySource[ref] = append(g.BySource[ref], grant)
	}
	return g
}
