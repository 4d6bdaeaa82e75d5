package registrar

import (
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/registration"
)

// evidence lists what it rests on that an output is unwanted: its synchronizer, its source, and the labels of the source's namespace.
func (r *Registrar) evidence(g *group, output *registration.Existing) []change.Evidence {
	rule, source := change.RuleRef(output.Mark.Owner), output.Mark.Source
	evidence := []change.Evidence{change.Absent(rule)}
	if owner := g.active[output.Mark.Owner]; owner != nil {
		evidence[0] = change.SameSpec(rule, owner.Resource)
		namespace := change.OnHub(kube.Namespace, types.NamespacedName{Name: source.Namespace})
		if seen, judged := g.namespaces[source.Namespace]; judged && len(seen) > 0 {
			evidence = append(evidence, change.SameLabels(namespace, seen))
		} else if judged {
			evidence = append(evidence, change.Absent(namespace))
		}
	}
	if r.hub.Secrets.Complete(source.Namespace) == nil {
		evidence = append(evidence, change.Unchanged(change.OnHub(kube.Secret, source), r.hub.Secrets.Get(source)))
	}
	return evidence
}
