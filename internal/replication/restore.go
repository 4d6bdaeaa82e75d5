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

// Seen records what the operator has found in place for one copy at some time since it started. If something was
// seen and is now missing, someone has removed it. If it was never seen, it may be yet to be restored
// from a backup, or the operator may have been restarted with other flags.
type Seen struct {
	// RuleAndSource says that the copy's rule and its source both existed.
	RuleAndSource bool
	// Permission says that the rule was allowed to read the source and to write the copy.
	Permission bool
}

// keepIfRestored returns the change that keeps a copy from a backup while something that it needs is missing. It returns
// false if there is nothing to wait for. seen says that the missing thing has been there, and so was deleted on purpose.
func (e evaluation) keepIfRestored(seen bool, cause change.Cause) (change.Change, bool) {
	if seen {
		return change.Change{}, false
	}
	return e.planner.AwaitRestore(e.Existing, e.knownSince(), cause)
}

// checkKeepsOwnerLabels returns an error if updating the copy of a cluster Secret would remove labels in the middle of a restore.
// A cluster Secret can take labels from the object that owns its kubeconfig, such as a Crossplane resource. If the Secret
// is created again before that owner is restored, it lacks those labels for a while, and the copy must not lose them.
func (e evaluation) checkKeepsOwnerLabels(source *Source, want Copy) error {
	if e.mark == nil || source.Owner.Kind != v1alpha1.KindSecretSynchronizer {
		return nil
	}
	sourceRecreated := e.mark.At.Before(new(source.Object.GetCreationTimestamp())) // The source is newer than the copy's last write.
	losesLabel := slices.ContainsFunc(e.mark.Labels, func(key string) bool { return !labels.Set(want.GetLabels()).Has(key) })
	if !sourceRecreated || !losesLabel || !cluster.RecordOf(source.Object).OwnerNeverFound {
		return nil
	}
	return refusal.New(v1alpha1.ReasonOwnerMissing,
		"%s in cluster %s stays as it is, since it has labels that may be from the kubeconfig's owner, which is missing; restore the owner, or delete the copy",
		e.Destination.Ref, e.Destination.Cluster.Name)
}

// knownSince returns when this hub can first have known the copy. That is usually when the copy was created. A hub that is
// rebuilt finds older copies in other clusters, and knows them only since their cluster Secret was restored.
func (e evaluation) knownSince() time.Time {
	created, target := e.Existing.GetCreationTimestamp().Time, e.Destination.Cluster
	if !target.Hub && e.Owner.DeletedWith == nil && target.Registered.After(created) {
		return target.Registered
	}
	return created
}

// hadOwnGracePeriod reports whether the copy's markers show that its rule set deletion.gracePeriod.
// Older copies lack GraceSet, so any period other than the default counts too.
func (e evaluation) hadOwnGracePeriod() bool {
	return e.mark.GraceSet || e.mark.Grace.Duration != DefaultGracePeriod
}
