package replication

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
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

// awaitOwner returns why the copy of a cluster Secret stays as it is: that Secret has been created anew, before the owner
// of its kubeconfig was restored, and lacks labels that the copy may have from the owner.
func (q question) awaitOwner(source *Source, want Copy) error {
	if q.mark == nil || source.Owner.Kind != v1alpha1.KindSecretSynchronizer || !q.mark.At.Before(new(source.Object.GetCreationTimestamp())) {
		return nil
	}
	losesLabel := slices.ContainsFunc(q.mark.Labels, func(key string) bool { return !labels.Set(want.GetLabels()).Has(key) })
	if !losesLabel || !cluster.RecordOf(source.Object).OwnerNeverFound {
		return nil
	}
	return refusal.New(v1alpha1.ReasonOwnerMissing,
		"%s in cluster %s stays as it is, since it has labels that may be from the kubeconfig's owner, which is missing; restore the owner, or delete the copy",
		q.Destination.Ref, q.Destination.Cluster.Name)
}

// created returns when the copy came to this hub. When a hub is rebuilt, the copies in other clusters
// stay as they are. They come with their cluster Secret, which is then younger than their markers.
func (q question) created() time.Time {
	created, target := q.Existing.GetCreationTimestamp().Time, q.Destination.Cluster
	if !target.Hub && q.Owner.DeletedWith == nil && target.Registered.After(created) {
		return target.Registered
	}
	return created
}

// setsGracePeriod reports whether the copy's markers show that its rule gave a grace period itself.
func (q question) setsGracePeriod() bool {
	return q.mark.GraceSet || q.mark.Grace.Duration != DefaultGracePeriod
}
