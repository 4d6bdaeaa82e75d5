package replication

import (
	"slices"

	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// An alias is another name of the destination's cluster. For example, the hub is "in-cluster", and may also be registered as
// "prod". Each name is reconciled separately, and both see the same copies. A copy's markers (e.mark) say which name wrote it.

// writtenUnderAlias returns the other name of this cluster that the existing copy was written under, if that name is still in the fleet.
func (e evaluation) writtenUnderAlias() (Alias, bool) {
	i := slices.IndexFunc(e.Aliases, func(a Alias) bool { return a.Name == e.mark.Cluster() && !a.Removed })
	if i < 0 {
		return Alias{}, false
	}
	return e.Aliases[i], true
}

// handledUnderAlias reports whether the copy must not be pruned under this name of its cluster. That is so if it was
// written under another name that is being reconciled too, or if some rule wants it under another name.
func (e evaluation) handledUnderAlias() bool {
	if alias, ok := e.writtenUnderAlias(); ok && alias.Confirmed && alias.Connected {
		return true
	}
	return e.wantedUnderAlias(anyOwner)
}

// anyOwner makes wantedUnderAlias and wantedIn count the claims of every rule.
var anyOwner *ownership.Owner

// wantedUnderAlias reports whether owner's rule claims the copy under another name of this cluster.
func (e evaluation) wantedUnderAlias(owner *ownership.Owner) bool {
	return slices.ContainsFunc(e.Aliases, func(a Alias) bool { return e.wantedIn(a.Cluster, owner) })
}

// wantedIn reports whether owner's rule claims the destination's namespace and name in a cluster.
func (e evaluation) wantedIn(cluster Cluster, owner *ownership.Owner) bool {
	dest := e.Destination
	dest.Cluster = cluster
	return slices.ContainsFunc(e.Sources, func(s *Source) bool {
		_, claimed := s.Claim(dest)
		return claimed && (owner == anyOwner || *owner == s.Owner)
	})
}
