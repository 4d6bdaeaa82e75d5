package explain

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
)

// markedCopy is a copy in the hub, or a placeholder (a user's own object that kubeferry fills), with its ownership markers.
type markedCopy struct {
	ref replication.Ref
	ownership.Mark
}

// readMarkedCopies returns the copies of the rules in a scope, and where those of each kind could be listed.
// It also reads the rules in annotations and what they copy, because they have no status.
func (r reader) readMarkedCopies(ctx context.Context, where scope) (copies []markedCopy, listed map[string]scope, err error) {
	kinds := slices.Sorted(maps.Keys(replication.Kinds))
	listed = map[string]scope{}
	for _, kind := range kinds {
		var found []client.Object
		if found, listed[kind], err = metadataOf(kind, replicated).list(ctx, r, r.likelyNamespaces(where.names...)); err != nil {
			return nil, nil, err
		}
		annotated := len(r.dialects) > 0
		for _, obj := range found {
			if mark, ours := r.markOf(obj); ours && where.has(mark.Owner.Namespace) {
				_, byAnnotation := replication.AnnotatedObject(mark.Owner)
				copies, annotated = append(copies, markedCopy{refOf(kind, obj), mark}), annotated || byAnnotation
			}
		}
		if annotated {
			if err := r.readMetadata(ctx, kind, where.names...); err != nil {
				return nil, nil, err
			}
		}
	}
	r.indexCopiers()
	for _, kind := range kinds {
		needed := func(_ string, c ruleSource) bool {
			return c.annotated() && c.Fault == nil && where.has(c.Owner.Namespace)
		}
		if err := r.readCopies(ctx, kind, needed); err != nil {
			return nil, nil, err
		}
	}
	return copies, listed, nil
}

// addRules adds the rules and grants in a scope, and the copies that the rules report.
func (s *snapshot) addRules(where scope, copiesListed map[string]scope, status *Status) {
	for _, rule := range s.sortedRules() {
		switch {
		case !where.has(rule.Owner.Namespace) || refusal.Is(rule.Fault, ReasonDialectOff):
		case rule.annotated():
			rule.addFromAnswers(s.explainCopies(ruleSource{rule, rule.Source}), status)
		default:
			rule.addFromStatus(status)
			s.noteTruncation(rule.Owner, "copies", rule.truncation(), !rule.TargetsOtherClusters() && copiesListed[rule.Source.Kind].all)
		}
	}
	for namespace, all := range s.grants {
		for _, grants := range all {
			if config := s.grantConfigs[grants.Owner]; where.has(namespace) {
				status.Rules = append(status.Rules, summaryOf(grants.Owner, readyOf(config, config.Observed()), grants.Fault))
			}
		}
	}
	slices.SortFunc(status.Rules, func(a, b Rule) int { return a.compare(b.Ref) })
}

func (r *rule) row(place Place, verdict Verdict) Copy {
	row := Copy{Place: place, Rule: Ref(r.Owner), Verdict: verdict}
	if r.Source.Name != "" {
		row.Source = new(objectRef(r.Source))
	}
	return row
}

func (r *rule) addFromStatus(status *Status) {
	summary := summaryOf(r.Owner, r.ready, r.Fault)
	status.Rules = append(status.Rules, summary)
	for _, target := range r.reported {
		row := r.row(placeOf(target), Verdict{target.Phase, target.Message})
		if row.ReplicatedAt = target.ReplicatedAt; r.Fault != nil {
			row.Verdict = Verdict{Reason: summary.Reason}
		}
		status.Copies = append(status.Copies, row)
	}
}

// addFromAnswers computes the status that a rule in annotations lacks. As in a status, only problems have a message.
func (r *rule) addFromAnswers(answers []Answer, status *Status) {
	summary, required := Rule{Ref: Ref(r.Owner)}, 0
	if len(r.warnings) > 0 {
		summary.Verdict = Verdict{v1alpha1.ReasonInvalidAnnotation, r.warnings[0]}
	}
	for _, a := range answers {
		if !a.optional {
			required++
		}
		if a.Reason == v1alpha1.ReasonReplicated || a.Reason == ReasonUnknown && a.optional {
			a.Message = ""
		} else if !a.optional {
			summary.Verdict = cmp.Or(summary.Verdict, a.Verdict)
		}
		if a.Copy != nil {
			status.Copies = append(status.Copies, r.row(*a.Copy, a.Verdict))
		}
	}
	if summary.Reason == "" {
		summary.Ready, summary.Verdict = true, verdictf(v1alpha1.ReasonReplicated, "%d of %[1]d copies in the hub are up to date", required)
	}
	status.Rules = append(status.Rules, summary)
}

// addMarkedCopies completes the rows from the markers on the copies, and adds a row for each copy that has none.
func (s *snapshot) addMarkedCopies(copies []markedCopy, status *Status) {
	type key struct {
		rule  Ref
		place Place
	}
	rows, index := status.Copies, map[key]int{}
	for i, row := range rows {
		// Of several entries for one place, the one whose source has the copy comes last.
		index[key{row.Rule, row.Place}] = i
	}
	for _, c := range copies {
		place := Place{Cluster: c.Cluster(), Ref: objectRef(c.ref)}
		i, ok := index[key{Ref(c.Owner), place}]
		if !ok {
			i, rows = len(rows), append(rows, Copy{Place: place, Rule: Ref(c.Owner), Verdict: s.unlistedVerdict(place.Ref, c.Mark)})
		}
		rows[i].Source = &Ref{Kind: c.ref.Kind, Namespace: c.Source.Namespace, Name: c.Source.Name}
		if rows[i].ReplicatedAt == nil && !c.At.IsZero() {
			rows[i].ReplicatedAt = &c.At
		}
	}
	slices.SortStableFunc(rows, func(a, b Copy) int { return cmp.Or(a.compare(b.Place), a.Rule.compare(b.Rule)) })
	status.Copies = rows
}
