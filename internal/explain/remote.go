package explain

import (
	"cmp"
	"slices"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/replication"
)

// explainOtherClusters has one answer for each other cluster that a rule without a current status targets. It uses only what the hub shows.
func (s *snapshot) explainOtherClusters(c ruleSource) (answers []Answer) {
	for _, target := range c.Targets {
		if target.Local() {
			continue
		}
		add := func(cluster string, verdict Verdict) {
			a := copyAnswer(c.Owner, Place{Cluster: cluster, Ref: Ref{Kind: c.source.Kind, Name: target.NameFor(c.source)}}, verdict)
			a.optional = verdict.Reason == ReasonUnknown
			if !slices.ContainsFunc(answers, func(other Answer) bool { return *other.Copy == *a.Copy }) {
				answers = append(answers, a)
			}
		}
		for _, cluster := range s.fleet {
			if target.Reaches(cluster) {
				add(cluster.Name, s.remoteVerdict(c, cluster))
			}
		}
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

func (s *snapshot) remoteVerdict(c ruleSource, cluster replication.Cluster) Verdict {
	source := s.source(c)
	if err := cmp.Or(c.MayWriteTo(cluster, source.Policy), source.Err); err != nil {
		return verdictOf(err)
	}
	unreachable := func(e v1alpha1.ClusterStatus) bool {
		return e.Name == cluster.Name && e.Reachable != nil && !*e.Reachable
	}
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
