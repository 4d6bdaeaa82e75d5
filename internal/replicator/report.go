package replicator

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/notice"
	"kubeferry.dev/kubeferry/internal/ownership"
	"kubeferry.dev/kubeferry/internal/refusal"
	"kubeferry.dev/kubeferry/internal/replica"
)

// Report is the state of one rule.
type Report struct {
	// Fault is why the rule does nothing at all. The rest is then empty.
	Fault error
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
	for key := range r.results.byOwner[owner][types.NamespacedName{}] {
		for _, result := range r.results.bySlot[key] {
			if result.feed.Owner != owner {
				continue
			}
			l := line{excused: result.excused, TargetStatus: v1alpha1.TargetStatus{
				Cluster: key.cluster, Namespace: key.Namespace, Name: key.Name, Kind: key.Kind,
				Phase: result.reason, Message: notice.Clip(result.message, notice.MaxMessage),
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
			lines = append(lines, l)
		}
	}
	return lines
}

// clusterLines returns an entry for each cluster in which it is not even known which copies are wanted.
func (r *Replicator) clusterLines(rule *replica.Rule) (lines []line) {
	reported := map[string]bool{}
	for _, target := range rule.Targets {
		clusters, _ := target.Clusters.Names()
		for _, cluster := range clusters {
			if err := r.blindness(cluster, target); err != nil && !reported[cluster] {
				reported[cluster] = true
				lines = append(lines, line{TargetStatus: v1alpha1.TargetStatus{
					Cluster: cluster, Name: target.NameFor(rule.Source), Kind: rule.Source.Kind,
					Phase: refusal.ReasonOf(err), Message: notice.Clip(err.Error(), notice.MaxMessage),
				}})
			}
		}
	}
	return lines
}

func (r *Replicator) blindness(cluster string, target replica.Target) error {
	l := r.lanes[cluster]
	if l == nil {
		return refusal.New(v1alpha1.ReasonUnreachable, "copies to cluster %s are not supported; use in-cluster", cluster)
	}
	if target.Namespaces.UsesLabels() {
		return l.namespaceErr()
	}
	return nil
}
