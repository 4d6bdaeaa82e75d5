package replication

import (
	"time"

	"kubeferry.dev/kubeferry/internal/model/change"
)

// Seen is what the running operator has once found in place for one copy. What it has seen and no longer
// finds, someone has removed. What it has never seen may be yet to be restored, or depend on other flags.
type Seen struct {
	// Inputs are the copy's rule and its source.
	Inputs bool
	// Permission is the rule's right to read the source, and to write the copy.
	Permission bool
}

// awaitRestore returns the change that keeps a restored copy while something that it needs is missing. seen says that it was there before.
func (q question) awaitRestore(seen bool, cause change.Cause) (change.Change, bool) {
	if seen {
		return change.Change{}, false
	}
	return q.planner.AwaitRestore(q.Existing, q.created(), cause)
}

// created returns when the copy came to this hub. When a hub is rebuilt, the copies in other clusters
// stay as they are. They come with their cluster Secret, which is then younger than their markers.
func (q question) created() time.Time {
	created, cluster := q.Existing.GetCreationTimestamp().Time, q.Destination.Cluster
	if !cluster.Hub && q.Owner.DeletedWith == nil && cluster.Registered.After(created) {
		return cluster.Registered
	}
	return created
}

// setsGracePeriod reports whether the copy's markers show that its rule gave a grace period itself.
func (q question) setsGracePeriod() bool {
	return q.mark.GraceSet || q.mark.Grace.Duration != DefaultGracePeriod
}
