package replication

import (
	"slices"

	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// writtenUnderAlias returns the other name of this cluster that the existing copy was written under, if that name is still in the fleet.
func (q question) writtenUnderAlias() (Alias, bool) {
	i := slices.IndexFunc(q.Aliases, func(a Alias) bool { return a.Name == q.mark.Cluster() && !a.Removed })
	if i < 0 {
		return Alias{}, false
	}
	return q.Aliases[i], true
}

// wantedUnderAlias reports whether the copy is claimed under another name of this cluster: by owner, or by any rule if that is nil.
func (q question) wantedUnderAlias(owner *ownership.Owner) bool {
	return slices.ContainsFunc(q.Aliases, func(a Alias) bool { return q.wantedIn(a.Cluster, owner) })
}

func (q question) wantedIn(cluster Cluster, owner *ownership.Owner) bool {
	dest := q.Destination
	dest.Cluster = cluster
	return slices.ContainsFunc(q.Sources, func(s *Source) bool {
		_, claimed := s.Claim(dest)
		return claimed && (owner == nil || *owner == s.Owner)
	})
}
