package explain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/registration"
)

// Status reports on the rules in a namespace and on their outputs, wherever those are. The empty namespace means all.
func (h Hub) Status(ctx context.Context, namespace string) (*Status, error) {
	q, err := h.inquire(ctx)
	if err != nil {
		return nil, err
	}
	inv := inventory{inquiry: q, where: everywhere()}
	if namespace != "" {
		inv.where = only(namespace)
	}
	if q.rules, err = q.listSynchronizers(ctx, inv.where); errors.Is(err, errCRDsMissing) {
		return inv.edgesAlone(ctx)
	} else if err != nil {
		return nil, err
	}
	if err := q.listRules(ctx, inv.where); err != nil {
		return nil, err
	}
	if q.outputs, err = q.listRegistrations(ctx, q.rules); err != nil {
		return nil, err
	}

	status := &Status{TypeMeta: metav1.TypeMeta{APIVersion: APIVersion, Kind: "Status"}, Rules: []Rule{}, Clusters: inv.clusters(), Copies: []Copy{}}
	if err := inv.replication(ctx, status); err != nil {
		return nil, err
	}
	if status.Imports, err = inv.imports(ctx); err != nil {
		return nil, err
	}
	if status.Edges, err = inv.edges(ctx); err != nil {
		return nil, err
	}
	if q.book.unreadable() {
		return nil, errors.New("you may not list SecretSynchronizers, or any other kind of rule, in " + cmp.Or(namespace, "any namespace that was tried") +
			"; name one where you may with -n, or ask for that right")
	}
	status.Caveats = q.Caveats
	return status, nil
}

func (s synchronizer) summary() Rule {
	return summaryOf(s.Owner, readyOf(s.Resource, s.Resource.Observed()), s.Fault)
}

// inventory joins the lists in statuses, which are capped, with the markers on outputs.
type inventory struct {
	*inquiry
	where scope
}

func (inv inventory) clusters() []Cluster {
	outputs := inv.outputs
	clusters, listed := []Cluster{}, map[*registration.Existing]bool{}
	for _, s := range inv.rules.all {
		for _, entry := range s.Resource.Status.Clusters {
			output := outputs.behind(s.Owner, entry)
			listed[output] = true
			row := Cluster{Registration: reported(entry, output), Rule: *s.ref(), Source: secretRef(sourceOf(entry)), Verdict: Verdict{entry.Reason, entry.Message}}
			if s.Fault != nil {
				row.Reachable, row.Verdict = nil, Verdict{Reason: s.summary().Reason}
			}
			clusters = append(clusters, row)
		}
		inv.noteOverflow(s.Owner, "clusters", s.clusterOverflow(), outputs.read.has(s.Namespace))
	}
	if !outputs.read.covers(only(inv.rules.outputNamespaces()...)) {
		inv.miss("%s, so incarnations, and outputs that no status lists, may be missing", outputs.read.limit("Secrets"))
	}
	for _, output := range outputs.all {
		if mark := output.Mark; !listed[output] && inv.where.has(mark.Owner.Namespace) {
			clusters = append(clusters, Cluster{
				Registration: recorded(output), Rule: ruleRef(mark.Owner), Source: secretRef(mark.Source),
				Verdict: inv.unlisted(secretRef(output.Key()), mark),
			})
		}
	}
	slices.SortStableFunc(clusters, func(a, b Cluster) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Source.compare(b.Source), a.Rule.compare(b.Rule))
	})
	return clusters
}

// unlisted is the verdict on a cluster Secret that no status lists.
func (inv inventory) unlisted(output Ref, mark ownership.Mark) Verdict {
	s, known := inv.rules.find(mark.Owner)
	switch {
	case inv.rules.gone(mark.Owner):
		return outlived(output, mark, departure(mark.Owner))
	case known && s.Fault != nil:
		return Verdict{Reason: s.summary().Reason}
	case !mark.DeleteAfter.IsZero():
		return outlived(output, mark, secretRef(mark.Source).String()+" is gone or no longer selected")
	case known && s.current() && s.clusterOverflow() == healthy:
		return Verdict{Reason: v1alpha1.ReasonRegistered}
	}
	return Verdict{Reason: ReasonUnknown}
}

func (inv inventory) noteOverflow(owner ownership.Owner, what string, rest overflow, completed bool) {
	const capped = "the status of %s is capped at %d %s, and "
	switch {
	case rest == troubled:
		inv.miss(capped+"all those have something amiss, so more may have; explain tells of any one object", owner, v1alpha1.MaxStatusEntries, what)
	case rest == healthy && !completed:
		inv.miss(capped+"you cannot see the objects that would show the rest", owner, v1alpha1.MaxStatusEntries, what)
	}
}

func sourceOf(entry v1alpha1.ClusterStatus) (key types.NamespacedName) {
	key.Namespace, key.Name, _ = strings.Cut(entry.Source, "/")
	return key
}
