package replicator

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

// statusEntry is one entry of a Report.
type statusEntry struct {
	v1alpha1.TargetStatus
	// optional says that the entry does not count towards Ready.
	optional bool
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
	var entries []statusEntry
	if rule.Fault == nil {
		entries = append(r.destinationEntries(owner), r.clusterEntries(rule)...)
		entries = r.addSelectorEntry(entries, rule)
	}
	if source := r.sources.byOwner[owner][rule.Source.NamespacedName]; source != nil {
		report.SourceErr = source.Err
		if source.Err == nil {
			report.Source = &v1alpha1.SourceStatus{Found: true, Version: source.Object.GetResourceVersion()}
		} else if refusal.Is(source.Err, v1alpha1.ReasonSourceGone) {
			report.Source = &v1alpha1.SourceStatus{}
		}
	}
	r.mu.RUnlock()

	slices.SortFunc(entries, func(a, b statusEntry) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Cluster, b.Cluster),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Message, b.Message))
	})
	for _, entry := range entries {
		if len(report.Targets) < v1alpha1.MaxStatusEntries {
			report.Targets = append(report.Targets, entry.TargetStatus)
		}
		if entry.optional {
			continue
		}
		report.Wanted++
		report.Busy = report.Busy || entry.Phase == v1alpha1.ReasonPending
		if entry.Phase == v1alpha1.ReasonReplicated {
			report.Replicated++
		} else if report.Problem == nil {
			report.Problem = new(entry.TargetStatus)
		}
	}
	return report, true
}

// rank puts problems first, so that they are listed even if the status has no room for every entry.
func (entry statusEntry) rank() int {
	switch {
	case entry.Phase == v1alpha1.ReasonReplicated:
		return 3
	case entry.optional:
		return 2
	case entry.Phase == v1alpha1.ReasonPending:
		return 1
	}
	return 0
}

// destinationEntries returns an entry for each destination that a rule claims. The caller holds the lock.
func (r *Replicator) destinationEntries(owner ownership.Owner) (entries []statusEntry) {
	hiddenListed := map[v1alpha1.TargetStatus]bool{}
	for key := range r.results.byRuleSource[ruleSource{owner: owner}] {
		for _, result := range r.results.byDestination[key] {
			if result.source.Owner != owner {
				continue
			}
			entry := statusEntry{optional: result.optional, TargetStatus: v1alpha1.TargetStatus{
				Cluster: key.cluster, Namespace: key.Namespace, Name: key.Name, Kind: key.Kind,
				Phase: result.reason, Message: events.Clip(result.message, events.MaxMessage),
			}}
			switch {
			case result.reason == "" || result.source != r.sources.byOwner[owner][result.source.Ref.NamespacedName]:
				// There is no result yet, or only one for an earlier version of the source.
				entry.Phase, entry.Message = v1alpha1.ReasonPending, "the copy is about to be looked at"
			case result.reason == v1alpha1.ReasonReplicated:
				entry.ReplicatedFromVersion = result.source.Object.GetResourceVersion()
				if !result.written.IsZero() {
					entry.ReplicatedAt = &metav1.Time{Time: result.written}
				}
			}
			if result.hidden {
				// A selector matched a destination that does not accept the rule. The rule's author must not learn
				// the names of such destinations, nor how many there are. So blank the names, and list equal entries once.
				entry.Cluster, entry.Namespace = "", ""
				if hiddenListed[entry.TargetStatus] {
					continue
				}
				hiddenListed[entry.TargetStatus] = true
			}
			entries = append(entries, entry)
		}
	}
	return entries
}

// clusterEntries returns an entry for each of a rule's clusters whose destinations cannot be worked out: the cluster
// is unknown, refuses the rule or is unreachable, or its namespaces cannot be listed. The caller holds the lock.
func (r *Replicator) clusterEntries(rule *replication.Rule) (entries []statusEntry) {
	reported := map[string]bool{}
	report := func(cluster string, target *replication.Target, err error) {
		if err != nil && !reported[cluster] {
			reported[cluster] = true
			entries = append(entries, statusEntry{TargetStatus: v1alpha1.TargetStatus{
				Cluster: cluster, Name: target.NameFor(rule.Source), Kind: rule.Source.Kind,
				Phase: refusal.ReasonOf(err), Message: events.Clip(err.Error(), events.MaxMessage),
			}})
		}
	}
	for i := range rule.Targets {
		target := &rule.Targets[i]
		if target.Local() && !target.Clusters.UsesLabels() {
			report(v1alpha1.InCluster, target, r.hubWorker().namespacesUnknown(rule, target))
			continue
		}
		var fleet []replication.Cluster
		for name, m := range r.members {
			fleet = append(fleet, m.Cluster)
			if target.Reaches(m.Cluster) && r.mayNameInStatus(rule, m.Cluster) {
				report(name, target, cmp.Or(r.clusterErr(rule, m), r.workers[name].namespacesUnknown(rule, target)))
			}
		}
		for _, name := range target.MissingFrom(fleet) {
			report(name, target, replication.UnknownCluster(name))
		}
	}
	return entries
}

// mayNameInStatus reports whether a rule's status may name a cluster: the rule lists it by name, or may write to it.
func (r *Replicator) mayNameInStatus(rule *replication.Rule, cluster replication.Cluster) bool {
	return rule.MayWriteTo(cluster, r.hub.Policy) == nil || rule.NamesCluster(cluster)
}

// namespacesUnknown returns why a worker, which may be nil, cannot tell which namespaces a target covers.
func (w *clusterWorker) namespacesUnknown(rule *replication.Rule, target *replication.Target) error {
	if w == nil || w.caches[rule.Source.Kind] == nil {
		return refusal.New(v1alpha1.ReasonPending, "the cluster is about to be looked at")
	}
	namespaces := target.NamespacesIn(w.cluster, rule.Source)
	err := w.namespaceErr()
	_, onlyExactNames := namespaces.Names()
	needsList := namespaces.UsesLabels() || (!onlyExactNames && len(w.knownNamespaces) == 0)
	if needsList || refusal.Is(err, v1alpha1.ReasonPending) {
		return err
	}
	return nil
}
