package explain

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

// addAnnotations adds the rules in an object's annotations. A dialect is the annotations of one replication tool,
// which --annotations turns on. A rule in a dialect that is turned off is added too, with a Fault that says so.
func (s *snapshot) addAnnotations(kind string, obj metav1.Object) {
	if !annotations.All.Mentioned(obj) {
		return
	}
	if !s.flagsKnown() {
		s.note("which dialects --annotations turns on is not known, so all are taken to be")
	}
	enabled, all := s.dialects.Read(kind, obj), annotations.All.Read(kind, obj)
	// add takes one rule twice: as the enabled dialects read it, and as all dialects do. Either may be nil.
	add := func(obeyed, requested *replication.Rule) {
		compiled := cmp.Or(obeyed, requested)
		switch {
		case compiled == nil:
			return
		case obeyed == nil: // Only a dialect that is turned off asks for it.
			compiled.Fault = s.checkDialects(kind, obj)
		case !s.Watches(obj.GetNamespace()):
			compiled.Fault = s.checkWatched("", obj.GetNamespace())
		case compiled.Fault != nil:
			compiled.Fault = refusal.New(v1alpha1.ReasonInvalidAnnotation, "%v", compiled.Fault)
		}
		s.rules[compiled.Owner] = &rule{Rule: compiled, warnings: enabled.Warnings}
	}
	add(enabled.Push, all.Push)
	add(enabled.Pull, all.Pull)
}

// checkDialects returns an error if an object asks for something in a dialect that is turned off.
func (s *snapshot) checkDialects(kind string, obj metav1.Object) error {
	var off []string
	for _, name := range annotations.All.Names() {
		dialect, _ := annotations.Parse([]string{name})
		asked := dialect.Read(kind, obj)
		used := asked.Push != nil || asked.Pull != nil || len(asked.Grants) > 0
		if used && !slices.Contains(s.dialects.Names(), name) {
			off = append(off, name)
		}
	}
	if len(off) == 0 {
		return nil
	}
	return refusal.New(ReasonDialectOff, "the operator does not obey the annotations of %s on %s; add %s to its --annotations",
		strings.Join(off, " and "), refOf(kind, obj), strings.Join(off, ","))
}

// explainAnnotations reports on an object's annotations, apart from the copies that they ask for.
func (s *snapshot) explainAnnotations(kind string, obj metav1.Object) (answers []Answer) {
	self, _ := replication.AnnotationOwners(refOf(kind, obj))
	if err := s.checkDialects(kind, obj); err != nil {
		answers = append(answers, answerOf(self, verdictOf(err)))
	}
	asked := s.dialects.Read(kind, obj)
	for _, warning := range asked.Warnings {
		answers = append(answers, answerOf(self, Verdict{v1alpha1.ReasonInvalidAnnotation, warning}))
	}
	if len(asked.Grants) > 0 && len(asked.Warnings) == 0 {
		answers = append(answers, answerOf(self, Verdict{v1alpha1.ReasonGranted, "the namespaces that its annotations allow may pull it"}))
	}
	return answers
}
