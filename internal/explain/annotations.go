package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

// dialects returns those that the operator obeys. Without its settings, annotations are taken to be meant.
func (v *view) dialects() annotations.Set {
	if v.settings.Installation == "" {
		return annotations.All
	}
	// An operator of another version may know more.
	on, _ := annotations.Parse(slices.DeleteFunc(annotations.All.Names(), func(name string) bool { return !slices.Contains(v.settings.Dialects, name) }))
	return on
}

func ownersOf(ref replication.Ref) []ownership.Owner {
	push, pull := replication.AnnotationOwners(ref)
	return []ownership.Owner{push, pull}
}

// enterAnnotations adds an object's rules to the rulebook. One in a dialect that is turned off has that as its Fault.
func (q *inquiry) enterAnnotations(kind string, obj client.Object) {
	if !annotations.All.Mentioned(obj) {
		return
	}
	if q.settings.Installation == "" {
		q.note("which dialects --annotations turns on is not known, so all are taken to be")
	}
	on, all := q.dialects().Read(kind, obj), annotations.All.Read(kind, obj)
	for _, rules := range [][2]*replication.Rule{{on.Push, all.Push}, {on.Pull, all.Pull}} {
		obeyed := rules[0]
		rule := cmp.Or(obeyed, rules[1])
		switch {
		case rule == nil:
			continue
		case obeyed == nil:
			rule.Fault = q.ignored(kind, obj)
		case !q.settings.Watches(obj.GetNamespace()):
			rule.Fault = notWatched(obj.GetNamespace())
		case rule.Fault != nil:
			rule.Fault = refusal.New(v1alpha1.ReasonInvalidAnnotation, "%v", rule.Fault)
		}
		q.book.copiers[rule.Owner] = &copier{Rule: rule, warnings: on.Warnings}
	}
}

// ignored returns an error if an object asks for something in a dialect that is turned off.
func (v *view) ignored(kind string, obj client.Object) error {
	var off []string
	for _, name := range annotations.All.Names() {
		one, _ := annotations.Parse([]string{name})
		if r := one.Read(kind, obj); !slices.Contains(v.dialects().Names(), name) && (r.Push != nil || r.Pull != nil || len(r.Grants) > 0) {
			off = append(off, name)
		}
	}
	if len(off) == 0 {
		return nil
	}
	return refusal.New(ReasonDialectOff, "the operator does not obey the annotations of %s on %s; add %s to its --annotations",
		strings.Join(off, " and "), refOf(kind, obj), strings.Join(off, ","))
}

// aboutAnnotations returns what an object's annotations say, apart from the copies that they ask for.
func (q *inquiry) aboutAnnotations(kind string, obj client.Object) (answers []Answer) {
	add := func(verdict Verdict) {
		answers = append(answers, Answer{Rule: new(objectRef(refOf(kind, obj))), Verdict: verdict})
	}
	if err := q.ignored(kind, obj); err != nil {
		add(verdictOf(err))
	}
	reading := q.dialects().Read(kind, obj)
	for _, warning := range reading.Warnings {
		add(Verdict{v1alpha1.ReasonInvalidAnnotation, warning})
	}
	if len(reading.Grants) > 0 && len(reading.Warnings) == 0 {
		add(Verdict{v1alpha1.ReasonGranted, "the namespaces that its annotations allow may pull it"})
	}
	return answers
}

// judgedSummary stands in for the Ready condition that a rule in annotations lacks. copies are its answers.
func (c *copier) judgedSummary(copies []Answer) Rule {
	rule := Rule{Ref: *c.ref()}
	problem := slices.IndexFunc(copies, func(a Answer) bool { return a.Reason != v1alpha1.ReasonReplicated && !a.excused })
	switch {
	case len(c.warnings) > 0:
		rule.Verdict = Verdict{v1alpha1.ReasonInvalidAnnotation, c.warnings[0]}
	case problem >= 0:
		rule.Verdict = copies[problem].Verdict
	default:
		fine := slices.DeleteFunc(slices.Clone(copies), func(a Answer) bool { return a.excused })
		rule.Ready, rule.Verdict = true, Verdict{v1alpha1.ReasonReplicated, fmt.Sprintf("%d of %[1]d copies in the hub are up to date", len(fine))}
	}
	return rule
}
