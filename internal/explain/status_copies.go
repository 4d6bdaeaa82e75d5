package explain

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
)

// marked is a copy or a placeholder in the hub.
type marked struct {
	ref replication.Ref
	ownership.Mark
}

// replication adds the rules of every kind, and their copies, to a status.
func (inv inventory) replication(ctx context.Context, status *Status) error {
	outputs, read, err := inv.listMarked(ctx)
	if err != nil {
		return err
	}
	inv.indexFeeds()
	for _, c := range inv.book.sorted() {
		if !inv.where.has(c.Owner.Namespace) || refusal.Is(c.Fault, ReasonDialectOff) {
			continue
		}
		rule, rows := c.summary(), c.reportedRows()
		if c.annotated() {
			answers, err := inv.aboutCopies(ctx, c, c.Source)
			if err != nil {
				return err
			}
			rule, rows = c.judgedSummary(answers), c.judgedRows(answers)
		}
		status.Rules, status.Copies = append(status.Rules, rule), append(status.Copies, rows...)
		local := !slices.ContainsFunc(c.Targets, func(t replication.Target) bool { return !t.Local() })
		inv.noteOverflow(c.Owner, "copies", c.overflow(), local && read[c.Source.Kind].all)
	}
	for _, g := range inv.book.granters {
		if inv.where.has(g.Owner.Namespace) {
			status.Rules = append(status.Rules, g.summary())
		}
	}
	status.Copies = inv.join(status.Copies, outputs)
	slices.SortFunc(status.Rules, func(a, b Rule) int { return a.compare(b.Ref) })
	slices.SortStableFunc(status.Copies, func(a, b Copy) int { return cmp.Or(a.compare(b.Place), a.Rule.compare(b.Rule)) })
	return nil
}

// listMarked returns the outputs of the rules in scope, and where each kind could be listed. It shelves the kinds whose annotations matter.
func (inv inventory) listMarked(ctx context.Context) (outputs []marked, read map[string]scope, _ error) {
	likely := slices.Clone(inv.where.names)
	for _, c := range inv.book.copiers {
		for _, target := range c.reported {
			likely = append(likely, target.Namespace)
		}
	}
	replicated, err := labels.Parse(v1alpha1.LabelOutput + " in (" + v1alpha1.OutputCopy + "," + v1alpha1.OutputPlaceholder + ")")
	if err != nil {
		return nil, nil, err
	}
	read = map[string]scope{}
	for _, kind := range slices.Sorted(maps.Keys(replication.Kinds)) {
		found, where, err := metadataOf(kind, client.MatchingLabelsSelector{Selector: replicated}).list(ctx, inv.view, everywhere(likely...))
		if err != nil {
			return nil, nil, err
		}
		read[kind] = where
		annotated := len(inv.dialects()) > 0
		for _, obj := range found {
			if mark, ours := inv.markOf(obj); ours && inv.where.has(mark.Owner.Namespace) {
				_, byAnnotation := replication.AnnotatedObject(mark.Owner)
				outputs, annotated = append(outputs, marked{refOf(kind, obj), mark}), annotated || byAnnotation
			}
		}
		if annotated {
			if err := inv.shelve(ctx, kind, likely...); err != nil {
				return nil, nil, err
			}
		}
	}
	return outputs, read, nil
}

func (c *copier) row(place Place, verdict Verdict) Copy {
	row := Copy{Place: place, Rule: *c.ref(), Verdict: verdict}
	if c.Source.Name != "" {
		row.Source = new(objectRef(c.Source))
	}
	return row
}

func (c *copier) reportedRows() (rows []Copy) {
	for _, target := range c.reported {
		row := c.row(placeOf(target), Verdict{target.Phase, target.Message})
		if row.ReplicatedAt = target.ReplicatedAt; c.Fault != nil {
			row.Verdict = Verdict{Reason: c.summary().Reason}
		}
		rows = append(rows, row)
	}
	return rows
}

// judgedRows keeps only the messages of problems, as a status does.
func (c *copier) judgedRows(answers []Answer) (rows []Copy) {
	for _, a := range answers {
		if a.Reason == v1alpha1.ReasonReplicated || a.Reason == ReasonUnknown && a.excused {
			a.Message = ""
		}
		if a.Copy != nil {
			rows = append(rows, c.row(*a.Copy, a.Verdict))
		}
	}
	return rows
}

// join completes the rows from the markers, and adds one for each output that has none.
func (inv inventory) join(rows []Copy, outputs []marked) []Copy {
	type claim struct {
		rule  Ref
		place Place
	}
	listed := map[claim]int{}
	for i, row := range rows {
		// Of several entries for one place, that of the source which has it comes last.
		listed[claim{row.Rule, row.Place}] = i
	}
	for _, output := range outputs {
		place := Place{Cluster: output.Cluster(), Ref: objectRef(output.ref)}
		i, ok := listed[claim{ruleRef(output.Owner), place}]
		if !ok {
			i, rows = len(rows), append(rows, Copy{Place: place, Rule: ruleRef(output.Owner), Verdict: inv.unlistedCopy(output)})
		}
		rows[i].Source = new(objectRef(replication.Ref{Kind: output.ref.Kind, NamespacedName: output.Source}))
		if rows[i].ReplicatedAt == nil && !output.At.IsZero() {
			rows[i].ReplicatedAt = &output.At
		}
	}
	return rows
}

// unlistedCopy is the verdict on a copy of which its rule says nothing.
func (inv inventory) unlistedCopy(output marked) Verdict {
	c, ref := inv.book.copiers[output.Owner], objectRef(output.ref)
	switch {
	case inv.book.gone(output.Owner):
		return outlived(ref, output.Mark, departure(output.Owner))
	case c != nil && refusal.Is(c.Fault, ReasonDialectOff):
		return verdictOf(c.Fault)
	case c != nil && c.Fault != nil:
		return Verdict{Reason: c.summary().Reason}
	case !output.DeleteAfter.IsZero():
		return outlived(ref, output.Mark, output.ref.Kind+" "+output.Source.String()+" is gone or no longer selected")
	case c != nil && c.current() && c.overflow() == healthy:
		return Verdict{Reason: v1alpha1.ReasonReplicated}
	}
	return Verdict{Reason: ReasonUnknown}
}
