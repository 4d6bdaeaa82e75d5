package replicator

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/kube/writer"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
)

// reconcile makes one destination what the rules say: gather, decide, write, report.
func (w *clusterWorker) reconcile(ctx context.Context, ref replication.Ref) work.Next {
	in, store, ok := w.gather(ref)
	if !ok {
		return work.Next{}
	}
	d, err := w.decideAndWrite(ctx, store, in)
	if d.Writes && err != nil && !errors.Is(err, change.ErrStale) {
		// The write has failed. Decide again without it, since the existing copy may have lost its permission or be due for deletion.
		in.WriteErr = err
		d, err = w.decideAndWrite(ctx, store, in)
	}
	if d.Writes && err == nil {
		err = w.restartUsers(ctx, store, in.Destination.Ref, d.Claims[0].Source.Rule)
	}
	if errors.Is(err, change.ErrStale) {
		return work.Next{Retry: true}
	}

	// Report a failure in the status of the rule that has the destination. If there is none, a prune
	// has failed, and the rule that wrote the copy gets an Event.
	if d.Won {
		err = cmp.Or(err, d.Claims[0].Err)
		d.Claims[0].Err = err
	} else if refusal.Is(err, v1alpha1.ReasonFailed) && in.Owner.Rule != nil {
		w.event(in.Owner.Rule, ref, v1alpha1.ReasonFailed, warningEvent, err.Error())
	}
	w.record(in, store, d.ListedClaims(in.Destination.Cluster))

	// Two problems end without a watch event, so poll for them: a conflict with someone else's object,
	// which the watch cache does not hold, and a missing namespace in a cluster whose namespaces cannot be listed.
	unwatched := in.Existing == nil && (refusal.Is(err, v1alpha1.ReasonConflict) || refusal.Is(in.WriteErr, v1alpha1.ReasonNamespaceMissing))
	next := work.Next{At: d.Change.GraceEnds(), Retry: d.Retry || unwatched || refusal.Is(err, v1alpha1.ReasonFailed)}
	return next.And(work.Next{At: refusal.RetryAt(cmp.Or(err, d.KeptBecause))})
}

// gather returns what is known of a destination at one moment. It returns false if the worker does not watch the destination's kind.
func (w *clusterWorker) gather(ref replication.Ref) (replication.Input, writer.Store, bool) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	cache := w.caches[ref.Kind]
	if cache == nil {
		return replication.Input{}, writer.Store{}, false
	}
	in := replication.Input{
		Destination: w.destination(ref), Sources: w.sources.at(ref), Now: w.hub.Clock.Now(),
		Err: cache.Complete(ref.Namespace), Existing: cache.Get(ref.NamespacedName),
	}
	if in.Existing != nil {
		if mark, ours := w.decider.MarkOf(in.Existing); ours {
			in.Owner, in.Aliases = w.ownerState(mark), w.aliases(ref.Kind, mark.Cluster())
			in.Seen = w.seen.get(ref, in.Existing)
		}
	}
	return in, writer.Store{Mirror: cache.Mirror, Cluster: w.name}, true
}

// ownerState describes the rule that a mark names. The caller holds the lock.
func (r *Replicator) ownerState(mark ownership.Mark) replication.OwnerState {
	state := replication.OwnerState{Rule: r.active[mark.Owner], HasSource: r.sources.byOwner[mark.Owner][mark.Source] != nil}
	if state.Rule == nil && r.declared[mark.Owner] != nil {
		state.Err = refusal.New(v1alpha1.ReasonPending, "%s is about to be loaded", mark.Owner)
	}
	if policy, ok := r.deletedPolicies[mark.Owner]; ok {
		state.DeletedWith = &policy
	}
	return state
}

// aliases returns the other names of the worker's cluster, such as "prod" for a hub that is also registered under that name.
// Each name has a worker, and all of them see the same copies. Without the aliases, one worker would prune what another has written.
// Names are confirmed as aliases by the same server or kube-system UID. An alias is Connected if its worker is watching this kind.
//
// via is the name that the existing copy was written under. The caller holds the lock.
func (w *clusterWorker) aliases(kind, via string) (aliases []replication.Alias) {
	confirmed := w.aliasesOf(w.members[w.name])
	names := confirmed
	// via counts too if it cannot be ruled out as a name of this cluster: it has left the fleet, or a UID is not known yet.
	isOtherName := via != w.name && !slices.Contains(confirmed, via)
	if leftFleet := w.members[via] == nil; isOtherName && (leftFleet || w.mayBeAlias(via)) {
		names = append(names, via)
	}
	for _, name := range names {
		alias := replication.Alias{Cluster: replication.Cluster{Name: name, Removed: true}, Confirmed: slices.Contains(confirmed, name)}
		if m := w.members[name]; m != nil {
			alias.Cluster, alias.Connected = m.Cluster, w.workers[name] != nil && w.workers[name].caches[kind] != nil
		}
		aliases = append(aliases, alias)
	}
	return aliases
}

// mayBeAlias reports whether name, which a copy here was written under, may be another name of this cluster. It need not be: a
// cluster that was restored from another's backup holds that cluster's copies, but has its own UID. The caller holds the lock.
func (w *clusterWorker) mayBeAlias(name string) bool {
	own, other := w.members[w.name], w.members[name]
	if own == nil || other == nil || name == w.name {
		return false
	}
	uidUnknown := own.UID == "" || other.UID == ""
	return uidUnknown || slices.Contains(w.aliasesOf(own), name)
}
