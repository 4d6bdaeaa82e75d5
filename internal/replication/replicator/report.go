package replicator

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
)

// Report is the state of one rule.
type Report struct {
	// Fault is why the rule does nothing at all. The rest is then empty.
	Fault error
	// Source is nil unless the rule has one source, and it is known whether that exists. SourceErr is why it cannot be copied.
	Source    *v1alpha1.SourceStatus
	SourceErr error
	// Busy says that some copies are still to be looked at. They show as Pending.
	Busy bool
	// Problem is the first of the entries that keep the rule from being Ready, if any.
	Problem *v1alpha1.TargetStatus
	v1alpha1.CopiesStatus
}

// line is one entry of a Report.
type line struct {
	v1alpha1.TargetStatus
	excused bool
}

// Report returns false until this generation of the rule is active.
func (r *Replicator) Report(owner ownership.Owner, resource metav1.Object) (Report, bool) {
	r.mu.RLock()
	rule := r.active[owner]
	if rule == nil || rule.Resource.UID != resource.GetUID() || rule.Generation != resource.GetGeneration() {
		r.mu.RUnlock()
		return Report{}, false
	}
	report := Report{Fault: rule.Fault}
	var lines []line
	if rule.Fault == nil {
		lines = append(r.slotLines(owner), r.clusterLines(rule)...)
	}
	if feed := r.feeds.byOwner[owner][rule.Source.NamespacedName]; feed != nil {
		if report.SourceErr = feed.Err; feed.Err == nil {
			report.Source = &v1alpha1.SourceStatus{Found: true, Version: feed.Object.GetResourceVersion()}
		} else if refusal.Is(feed.Err, v1alpha1.ReasonSourceGone) {
			report.Source = &v1alpha1.SourceStatus{}
		}
	}
	r.mu.RUnlock()

	slices.SortFunc(lines, func(a, b line) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Cluster, b.Cluster),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Message, b.Message))
	})
	for _, l := range lines {
		if len(report.Targets) < v1alpha1.MaxStatusEntries {
			report.Targets = append(report.Targets, l.TargetStatus)
		}
		if l.excused {
			continue
		}
		report.Wanted++
		report.Busy = report.Busy || l.Phase == v1alpha1.ReasonPending
		if l.Phase == v1alpha1.ReasonReplicated {
			report.Replicated++
		} else if report.Problem == nil {
			report.Problem = new(l.TargetStatus)
		}
	}
	return report, true
}

func (l line) rank() int {
	switch {
	case l.Phase == v1alpha1.ReasonReplicated:
		return 3
	case l.excused:
		return 2
	case l.Phase == v1alpha1.ReasonPending:
		return 1
	}
	return 0
}

func (r *Replicator) slotLines(owner ownership.Owner) (lines []line) {
	unnamed := map[v1alpha1.TargetStatus]bool{}
	for key := range r.results.byOwner[owner][types.NamespacedName{}] {
		for _, result := range r.results.bySlot[key] {
			if result.feed.Owner != owner {
				continue
			}
			l := line{excused: result.excused, TargetStatus: v1alpha1.TargetStatus{
				Cluster: key.cluster, Namespace: key.Namespace, Name: key.Name, Kind: key.Kind,
				Phase: result.reason, Message: events.Clip(result.message, events.MaxMessage),
			}}
			switch {
			case result.reason == "" || result.feed != r.feeds.byOwner[owner][result.feed.Ref.NamespacedName]:
				l.Phase, l.Message = v1alpha1.ReasonPending, "the copy is about to be looked at"
			case result.reason == v1alpha1.ReasonReplicated:
				l.ReplicatedFromVersion = result.feed.Object.GetResourceVersion()
				if !result.written.IsZero() {
					l.ReplicatedAt = &metav1.Time{Time: result.written}
				}
			}
			if result.unnamed {
				l.Cluster, l.Namespace = "", ""
				if unnamed[l.TargetStatus] {
					continue
				}
				unnamed[l.TargetStatus] = true
			}
			lines = append(lines, l)
		}
	}
	return lines
}

// clusterLines returns an entry for each cluster in which it is not even known which copies are wanted. The caller holds the lock.
func (r *Replicator) clusterLines(rule *replication.Rule) (lines []line) {
	reported := map[string]bool{}
	report := func(cluster string, target *replication.Target, err error) {
		if err != nil && !reported[cluster] {
			reported[cluster] = true
			lines = append(lines, line{TargetStatus: v1alpha1.TargetStatus{
				Cluster: cluster, Name: target.NameFor(rule.Source), Kind: rule.Source.Kind,
				Phase: refusal.ReasonOf(err), Message: events.Clip(err.Error(), events.MaxMessage),
			}})
		}
	}
	for i := range rule.Targets {
		target := &rule.Targets[i]
		if target.Local() && !target.Clusters.UsesLabels() {
			report(v1alpha1.InCluster, target, r.hubLane().blindness(rule, target))
			continue
		}
		names, _ := target.Clusters.Names()
		missing := sets.New(names...).Delete(v1alpha1.InCluster)
		for name, m := range r.members {
			if missing.Delete(name); target.ByContext {
				missing.Delete(m.Context)
			}
			if target.Reaches(m.Cluster) && r.mayKnow(rule, m.Cluster) {
				report(name, target, cmp.Or(m.err, r.lanes[name].blindness(rule, target)))
			}
		}
		for name := range missing {
			report(name, target, refusal.New(v1alpha1.ReasonUnknownCluster, "the fleet has no cluster %s; register it, or correct the name", name))
		}
	}
	return lines
}

// mayKnow reports whether a rule may hear of a cluster: it names it, or may write to it.
func (r *Replicator) mayKnow(rule *replication.Rule, cluster replication.Cluster) bool {
	home := replication.Slot{Cluster: cluster, Ref: replication.Ref{NamespacedName: rule.Owner.Key()}}
	return r.hub.Policy.MayWrite(home.WriteBy(rule.Owner.Namespace)) == nil || slices.ContainsFunc(rule.Targets, func(t replication.Target) bool { return t.Names(cluster) })
}

// blindness returns why a lane, which may be nil, cannot tell which namespaces a target covers.
func (l *lane) blindness(rule *replication.Rule, target *replication.Target) error {
	if l == nil || l.shelves[rule.Source.Kind] == nil {
		return refusal.New(v1alpha1.ReasonPending, "the cluster is about to be looked at")
	}
	namespaces := target.NamespacesIn(l.cluster, rule.Source)
	err := l.namespaceErr()
	if _, complete := namespaces.Names(); refusal.Is(err, v1alpha1.ReasonPending) || namespaces.UsesLabels() || !complete && len(l.known) == 0 {
		return err
	}
	return nil
}
