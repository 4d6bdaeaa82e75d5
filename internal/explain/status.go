package explain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/ownership"
	"kubeferry.dev/kubeferry/internal/registration"
)

// Status reports on the rules in a namespace and on their outputs, wherever those are. The empty namespace means all.
func (h Hub) Status(ctx context.Context, namespace string) (*Status, error) {
	v, err := h.open(ctx)
	if err != nil {
		return nil, err
	}
	inv := inventory{view: v, where: everywhere()}
	if namespace != "" {
		inv.where = only(namespace)
	}
	if inv.rules, err = v.listSynchronizers(ctx, inv.where); err != nil {
		return nil, err
	}
	if inv.rules.read.empty() {
		return nil, errors.New("you may not list SecretSynchronizers in " + cmp.Or(namespace, "any namespace that was tried") + "; name one where you may with -n, or ask for that right")
	}

	status := &Status{TypeMeta: metav1.TypeMeta{APIVersion: APIVersion, Kind: "Status"}, Rules: []Rule{}}
	for _, s := range inv.rules.all {
		status.Rules = append(status.Rules, s.summary())
	}
	if status.Clusters, err = inv.clusters(ctx); err != nil {
		return nil, err
	}
	if status.Copies, err = inv.copies(ctx); err != nil {
		return nil, err
	}
	status.Caveats = v.Caveats
	return status, nil
}

func (s synchronizer) summary() Rule {
	rule := Rule{Ref: *s.ref(), Verdict: Verdict{ReasonNotYetSeen, "the operator has not looked at this spec yet; " + checkOperator}}
	if ready := readyOf(s.Resource, s.Resource.Observed()); ready != nil {
		rule.Ready, rule.Verdict = ready.Status == metav1.ConditionTrue, Verdict{v1alpha1.Reason(ready.Reason), ready.Message}
	} else if s.Fault != nil {
		rule.Verdict = verdictOf(s.Fault)
	}
	return rule
}

// inventory joins the lists in statuses, which are capped, with the markers on outputs.
type inventory struct {
	*view
	where scope
	rules synchronizers
}

func (inv inventory) clusters(ctx context.Context) ([]Cluster, error) {
	outputs, err := inv.listRegistrations(ctx, inv.rules)
	if err != nil {
		return nil, err
	}
	clusters, listed := []Cluster{}, map[*registration.Standing]bool{}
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
		inv.noteOverflow(s, "clusters", s.clusterOverflow(), outputs.read.has(s.Namespace))
	}
	if !outputs.read.covers(only(inv.rules.outputNamespaces()...)) {
		inv.miss("%s, so incarnations, and outputs that no status lists, may be missing", outputs.read.limit("Secrets"))
	}
	for _, output := range outputs.all {
		if mark := output.Mark; !listed[output] && inv.where.has(mark.Owner.Namespace) {
			clusters = append(clusters, Cluster{
				Registration: recorded(output), Rule: ruleRef(mark.Owner), Source: secretRef(mark.Source),
				Verdict: inv.unlisted(secretRef(output.Key()), mark, synchronizer.clusterOverflow, v1alpha1.ReasonRegistered),
			})
		}
	}
	slices.SortStableFunc(clusters, func(a, b Cluster) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Source.compare(b.Source), a.Rule.compare(b.Rule))
	})
	return clusters, nil
}

func (inv inventory) copies(ctx context.Context) ([]Copy, error) {
	type claim struct {
		rule  Ref
		place Place
	}
	copies, listed := []Copy{}, map[claim]int{}
	var likely []string
	for _, s := range inv.rules.all {
		for _, target := range s.targets() {
			row := Copy{Place: placeOf(target), Rule: *s.ref(), ReplicatedAt: target.ReplicatedAt, Verdict: Verdict{target.Phase, target.Message}}
			if s.Fault != nil {
				row.Verdict = Verdict{Reason: s.summary().Reason}
			}
			// Of several entries for one place, that of the source which has it comes last.
			listed[claim{row.Rule, row.Place}] = len(copies)
			copies, likely = append(copies, row), append(likely, target.Namespace)
		}
	}

	markers := &metav1.PartialObjectMetadataList{}
	markers.SetGroupVersionKind(kube.Secret.GroupVersion().WithKind("SecretList"))
	outputs, read, err := query[*metav1.PartialObjectMetadata]{
		empty: markers, options: []client.ListOption{client.MatchingLabels{v1alpha1.LabelOutput: v1alpha1.OutputCopy}},
	}.list(ctx, inv.view, everywhere(likely...))
	if err != nil {
		return nil, err
	}
	for _, s := range inv.rules.all {
		inv.noteOverflow(s, "copies", s.copyOverflow(), read.all)
	}
	for _, output := range outputs {
		mark, ours := inv.installationOf(output).Owns(output, v1alpha1.OutputCopy)
		if !ours || !inv.where.has(mark.Owner.Namespace) {
			continue
		}
		row := Copy{Place: localSecret(client.ObjectKeyFromObject(output)), Rule: ruleRef(mark.Owner), Source: new(secretRef(mark.Source))}
		if i, ok := listed[claim{row.Rule, row.Place}]; ok {
			copies[i].Source = row.Source
			continue
		}
		if !mark.At.IsZero() {
			row.ReplicatedAt = &mark.At
		}
		row.Verdict = inv.unlisted(row.Ref, mark, synchronizer.copyOverflow, v1alpha1.ReasonReplicated)
		copies = append(copies, row)
	}
	slices.SortStableFunc(copies, func(a, b Copy) int { return cmp.Or(a.compare(b.Place), a.Rule.compare(b.Rule)) })
	return copies, nil
}

// unlisted is the verdict on an output that no status lists. fine is the reason of one with nothing amiss.
func (inv inventory) unlisted(output Ref, mark ownership.Mark, rest func(synchronizer) overflow, fine v1alpha1.Reason) Verdict {
	s, known := inv.rules.find(mark.Owner)
	switch {
	case inv.rules.gone(mark.Owner):
		return outlived(output, mark, mark.Owner.String()+" is gone")
	case known && s.Fault != nil:
		return Verdict{Reason: s.summary().Reason}
	case !mark.DeleteAfter.IsZero():
		return outlived(output, mark, secretRef(mark.Source).String()+" is gone or no longer selected")
	case known && s.current() && rest(s) == healthy:
		return Verdict{Reason: fine}
	}
	return Verdict{Reason: ReasonUnknown}
}

func (inv inventory) noteOverflow(s synchronizer, what string, rest overflow, completed bool) {
	const capped = "the status of %s is capped at %d %s, and "
	switch {
	case rest == troubled:
		inv.miss(capped+"all those have something amiss, so more may have; explain tells of any one Secret", s.Owner, v1alpha1.MaxStatusEntries, what)
	case rest == healthy && !completed:
		inv.miss(capped+"you may not list the Secrets that would show the rest", s.Owner, v1alpha1.MaxStatusEntries, what)
	}
}

func sourceOf(entry v1alpha1.ClusterStatus) (key types.NamespacedName) {
	key.Namespace, key.Name, _ = strings.Cut(entry.Source, "/")
	return key
}
