package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/replication"
)

// roster is the fleet, as far as its cluster Secrets tell.
type roster struct {
	clusters map[string]replication.Cluster
	complete bool
}

func (q *inquiry) listFleet(ctx context.Context) error {
	if q.fleet != nil {
		return nil
	}
	where := only(q.settings.ArgoCDNamespace, q.settings.Namespace)
	found, read, err := secrets(client.MatchingLabels{argocd.LabelSecretType: argocd.SecretTypeCluster}).list(ctx, q.view, where)
	q.fleet = &roster{clusters: map[string]replication.Cluster{}, complete: read.covers(where)}
	for _, secret := range found {
		standing := q.stand(secret)
		_, copied := q.markOf(secret)
		_, taken := q.fleet.clusters[standing.Name]
		own := secret.Namespace == q.settings.Namespace
		if copied || standing.Name == v1alpha1.InCluster || !own && (taken || !standing.Ours && argocd.HasProject(secret)) {
			continue
		}
		cluster := replication.Cluster{Name: standing.Name, Labels: secret.Labels, Annotations: secret.Annotations}
		if record := standing.Record; !record.Tenant {
			cluster.Context, cluster.ContextNamespace = record.Context, record.Namespace
		}
		q.fleet.clusters[cluster.Name] = cluster
	}
	return err
}

// aboutRemote says what the hub can tell of the other clusters that a rule without a current status reaches: one answer for each.
func (q *inquiry) aboutRemote(ctx context.Context, c *copier, feed *replication.Source) (answers []Answer, _ error) {
	answered := sets.New[Place]()
	add := func(cluster, name string, verdict Verdict) {
		if place := (Place{Cluster: cluster, Ref: Ref{Kind: feed.Ref.Kind, Name: name}}); !answered.Has(place) {
			answered.Insert(place)
			answers = append(answers, Answer{Rule: c.ref(), Copy: &place, Verdict: verdict, excused: verdict.Reason == ReasonUnknown})
		}
	}
	for _, target := range c.Targets {
		if target.Local() {
			continue
		}
		if err := q.listFleet(ctx); err != nil {
			return nil, err
		}
		names, _ := target.Clusters.Names()
		missing := sets.New(names...).Delete(v1alpha1.InCluster)
		for _, name := range slices.Sorted(maps.Keys(q.fleet.clusters)) {
			cluster := q.fleet.clusters[name]
			if missing.Delete(name); target.ByContext {
				missing.Delete(cluster.Context)
			}
			if target.Reaches(cluster) {
				add(name, target.NameFor(feed.Ref), q.judgeCluster(c, feed, cluster))
			}
		}
		for _, name := range sets.List(missing) {
			verdict := Verdict{v1alpha1.ReasonUnknownCluster, fmt.Sprintf("the fleet has no cluster %s; register it, or correct the name", name)}
			if !q.fleet.complete {
				verdict = Verdict{ReasonUnknown, fmt.Sprintf("you may not list the cluster Secrets, so nothing is known of cluster %s; ask for that right", name)}
			}
			add(name, target.NameFor(feed.Ref), verdict)
		}
	}
	return answers, nil
}

func (q *inquiry) judgeCluster(c *copier, feed *replication.Source, cluster replication.Cluster) Verdict {
	// In a namespace of the rule's own name, only the cluster's consent is needed.
	slot := replication.Destination{Cluster: cluster, Ref: replication.Ref{NamespacedName: c.Owner.Key()}}
	if err := cmp.Or(feed.Policy.MayWrite(slot.WriteBy(c.Owner.Namespace)), feed.Err); err != nil {
		return verdictOf(err)
	}
	for _, s := range q.rules.all {
		for _, entry := range s.Resource.Status.Clusters {
			inFleet := s.Namespace == q.settings.ArgoCDNamespace || s.Namespace == q.settings.Namespace
			if inFleet && s.current() && entry.Name == cluster.Name && entry.Reachable != nil && !*entry.Reachable {
				return Verdict{v1alpha1.ReasonUnreachable, fmt.Sprintf("cluster %s is not reachable, and its copies stay as they are; see the status of %s", cluster.Name, s.Owner)}
			}
		}
	}
	if !c.annotated() {
		return c.unseen(fmt.Sprintf("%s is due to be copied to cluster %s", feed.Ref, cluster.Name))
	}
	q.miss("annotations have no status, so their copies in other clusters are not seen")
	return Verdict{ReasonUnknown, fmt.Sprintf("the hub shows no obstacle to copies in cluster %s, and does not show the copies; see the Events of %s", cluster.Name, feed.Ref)}
}
