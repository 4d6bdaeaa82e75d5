package explain

import (
	"cmp"
	"slices"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/replication"
)

// explainOtherClusters returns an answer for each cluster other than the hub that a rule copies to. It is for a rule whose status
// cannot tell, because it is out of date or, for a rule in annotations, does not exist. The other clusters are not contacted.
func (s *snapshot) explainOtherClusters(c ruleSource) (answers []Answer) {
	for _, target := range c.Targets {
		if target.Local() {
			continue
		}
		// Several targets may reach one cluster under the same name for the copy. add keeps only the first answer.
		add := func(cluster string, verdict Verdict) {
			a := copyAnswer(c.Owner, Place{Cluster: cluster, Ref: Ref{Kind: c.source.Kind, Name: target.NameFor(c.source)}}, verdict)
			a.optional = verdict.Reason == ReasonUnknown // What cannot be checked does not count against the rule's readiness.
			if !slices.ContainsFunc(answers, func(other Answer) bool { return *other.Copy == *a.Copy }) {
				answers = append(answers, a)
			}
		}
		for _, cluster := range s.fleet {
			if target.Reaches(cluster) {
				add(cluster.Name, s.remoteVerdict(c, cluster))
			}
		}
		// The target may name a cluster that was not found. That is an error only if all cluster Secrets could be listed.
		for _, name := range target.MissingFrom(s.fleet) {
			if s.fleetComplete {
				add(name, verdictOf(replication.UnknownCluster(name)))
			} else {
				add(name, verdictf(ReasonUnknown, "you may not list the cluster Secrets, so nothing is known of cluster %s; ask for that right", name))
			}
		}
	}
	return answers
}

// remoteVerdict returns the first obstacle to copying to a cluster that can be seen from the hub: the cluster
// does not accept the rule, the source is unusable, or the cluster is unreachable. Without one, the copy is pending or unknown.
func (s *snapshot) remoteVerdict(c ruleSource, cluster replication.Cluster) Verdict {
	source := s.source(c)
	refused := c.MayWriteTo(cluster, source.Policy)
	if refused != nil && !c.NamesCluster(cluster) {
		refused = replication.ErrNotAccepted
	}
	if err := cmp.Or(refused, source.Err); err != nil {
		return verdictOf(err)
	}
	unreachable := func(e v1alpha1.ClusterStatus) bool {
		return e.Name == cluster.Name && e.Reachable != nil && !*e.Reachable
	}
	// Only the operator probes clusters, and it reports the results in the synchronizers' statuses. A synchronizer
	// that writes to a namespace other than the fleet's two may have a different cluster of the same name.
	for _, sync := range s.synchronizers {
		inFleet := sync.Namespace == s.settings.ArgoCDNamespace || sync.Namespace == s.settings.Namespace
		if inFleet && sync.statusIsCurrent() && slices.ContainsFunc(sync.Resource.Status.Clusters, unreachable) {
			return verdictf(v1alpha1.ReasonUnreachable, "cluster %s is not reachable, and its copies stay as they are; see the status of %s", cluster.Name, sync.Owner)
		}
	}
	if !c.annotated() {
		return c.pending("%s is due to be copied to cluster %s", c.source, cluster.Name)
	}
	s.notePartial("annotations have no status, so their copies in other clusters are not seen")
	return verdictf(ReasonUnknown, "the hub shows no obstacle to copies in cluster %s, and does not show the copies; see the Events of %s", cluster.Name, c.source)
}
