package replication

import (
	"slices"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// Anyone can write a rule that selects every namespace of every cluster, so the operator must not do work for each one that refuses it.
// A claim is "listed" if it gets an entry of its own in the rule's status. Two kinds of refused claims share an entry instead:
//
//   - those in a cluster that the rule names, and that refuses it, share the entry of that cluster;
//   - those that only a pattern or a label selects share one entry for the whole rule, with the error ErrNotAccepted.
//
// This decides only what is queued and reported. Decide sees every claim, so no copy is kept or pruned because of it.

// UsesSelectors reports whether the rule picks any cluster or namespace by pattern or label.
func (r *Rule) UsesSelectors() bool {
	return slices.ContainsFunc(r.Targets, func(t Target) bool {
		return !onlyListsNames(t.Clusters) || (t.Namespaces != nil && !onlyListsNames(t.Namespaces))
	})
}

// IsRefusedAt reports whether the destination's namespace or cluster is known not to accept the source's rule.
func (s *Source) IsRefusedAt(dest Destination) bool {
	return refusal.Is(s.Policy.MayWrite(dest.WriteBy(s.Owner.Namespace)), v1alpha1.ReasonNotAllowed)
}

// HasListedClaim reports whether the source has a listed claim to a destination.
// It checks the permission first, and so runs no pattern on a namespace that refuses the rule.
func (s *Source) HasListedClaim(dest Destination) bool {
	namesDestination := func(t Target) bool {
		return t.NameFor(s.Ref) == dest.Name && t.Names(dest.Cluster) && listsByName(t.NamespacesIn(dest.Cluster, s.Ref), dest.Namespace)
	}
	if s.IsRefusedAt(dest) && !slices.ContainsFunc(s.Targets, namesDestination) {
		return false
	}
	claim, wanted := s.Claim(dest)
	return wanted && claim.isListed(dest.Cluster)
}

func (c Claim) isListed(cluster Cluster) bool {
	return !c.Hidden && c.Source.MayWriteTo(cluster, c.Source.Policy) == nil
}

// ListedClaims returns the listed claims of a decision about a destination in a cluster. The claim
// that has won is always listed: if it is refused, its rule has a copy there, and must learn what becomes of it.
func (d Decision) ListedClaims(cluster Cluster) (listed []Claim) {
	for i, claim := range d.Claims {
		if (i == 0 && d.Won) || claim.isListed(cluster) {
			listed = append(listed, claim)
		}
	}
	return listed
}
