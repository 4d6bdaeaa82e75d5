package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/replication"
)

// copier is a rule that asks for copies, with what its status says. A rule in annotations has no status.
type copier struct {
	*replication.Rule
	// ready is nil unless the status describes this generation.
	ready    *metav1.Condition
	reported []v1alpha1.TargetStatus
	// warnings are those of the annotations that the rule was read from.
	warnings []string
}

// granter is a ReplicationSourceConfig.
type granter struct {
	replication.Grants
	config *v1alpha1.ReplicationSourceConfig
}

// rulebook holds the rules of replication that the user may list.
type rulebook struct {
	copiers  map[ownership.Owner]*copier
	granters []granter
	// read says where the owners of each kind have been listed.
	read map[string]scope
}

// listRules fills the rulebook with the resources. The synchronizers have been listed.
func (q *inquiry) listRules(ctx context.Context, where scope) error {
	for _, s := range q.rules.all {
		q.book.copiers[s.Owner] = &copier{Rule: replication.ForSynchronizer(s.SecretSet()), ready: readyOf(s.Resource, s.Resource.Observed()), reported: s.targets()}
	}
	q.book.read[v1alpha1.KindSecretSynchronizer] = q.rules.read

	pushes, err := listKind[*v1alpha1.ReplicationConfig](ctx, q, v1alpha1.KindReplicationConfig, &v1alpha1.ReplicationConfigList{}, where, where)
	if err != nil {
		return err
	}
	for _, config := range pushes {
		enter(q, config, &config.Status, replication.ForConfig)
	}
	pulls, err := listKind[*v1alpha1.ReplicationTargetConfig](ctx, q, v1alpha1.KindReplicationTargetConfig, &v1alpha1.ReplicationTargetConfigList{}, where, where)
	if err != nil {
		return err
	}
	for _, config := range pulls {
		enter(q, config, &config.Status, replication.ForTargetConfig)
	}
	// The grant that a rule needs is in another namespace.
	grants, err := listKind[*v1alpha1.ReplicationSourceConfig](ctx, q, v1alpha1.KindReplicationSourceConfig, &v1alpha1.ReplicationSourceConfigList{}, where, everywhere(where.names...))
	for _, config := range grants {
		g := granter{replication.ForSourceConfig(config), config}
		if !q.settings.Watches(config.Namespace) {
			g.BySource, g.Fault = nil, notWatched(config.Namespace)
		}
		q.book.granters = append(q.book.granters, g)
	}
	return err
}

// listKind lists one of kubeferry's kinds in tried, and notes if that leaves out a part of needed.
func listKind[T client.Object](ctx context.Context, q *inquiry, kind string, empty client.ObjectList, needed, tried scope) ([]T, error) {
	found, read, err := query[T]{empty: empty}.list(ctx, q.view, tried)
	switch {
	case meta.IsNoMatchError(err):
		q.noteMissingCRD(kind)
		return nil, nil
	case err == nil && !read.covers(needed):
		q.miss("%s, so some may be missing", read.limit(kind+"s"))
	}
	q.book.read[kind] = read
	return found, err
}

func (v *view) noteMissingCRD(kind string) {
	v.note("the CRD of %s is not installed; run kubectl apply -k config/default", kind)
}

func enter[T metav1.Object](q *inquiry, config T, status *v1alpha1.ReplicationStatus, compile func(T, access.Policy) *replication.Rule) {
	ready := readyOf(config, &status.Observed)
	rule := compile(config, q.policyFor(config.GetNamespace(), ready))
	if !q.settings.Watches(config.GetNamespace()) {
		rule.Fault = notWatched(config.GetNamespace())
	}
	q.book.copiers[rule.Owner] = &copier{Rule: rule, ready: ready, reported: status.Targets}
}

// sorted returns the copiers in the order of their names.
func (b rulebook) sorted() []*copier {
	return slices.SortedFunc(maps.Values(b.copiers), func(a, b *copier) int { return a.Owner.Compare(b.Owner) })
}

// gone reports whether a rule is known not to exist.
func (b rulebook) gone(owner ownership.Owner) bool {
	return b.copiers[owner] == nil && b.read[owner.Kind].has(owner.Namespace)
}

// unreadable reports whether no rule of any kind could be listed.
func (b rulebook) unreadable() bool {
	kinds := []string{
		v1alpha1.KindSecretSynchronizer, v1alpha1.KindReplicationConfig, v1alpha1.KindReplicationTargetConfig, v1alpha1.KindReplicationSourceConfig,
		v1alpha1.KindServiceAccountImport, v1alpha1.KindEdgeSyncConfig,
	}
	return len(b.copiers) == 0 && !slices.ContainsFunc(kinds, func(kind string) bool { return !b.read[kind].empty() })
}

// departure words the end of a rule.
func departure(owner ownership.Owner) string {
	if carrier, annotated := replication.AnnotatedObject(owner); annotated {
		return carrier.String() + " is gone or has lost its annotation"
	}
	return owner.String() + " is gone"
}

func (c *copier) ref() *Ref { return new(ruleRef(c.Owner)) }

func (c *copier) annotated() bool {
	_, annotated := replication.AnnotatedObject(c.Owner)
	return annotated
}

// current reports whether the list in the status describes this generation. That of a faulty rule is left over.
func (c *copier) current() bool { return c.Fault == nil && c.ready != nil }

func (c *copier) overflow() overflow {
	return overflowOf(c.reported, func(t v1alpha1.TargetStatus) bool { return t.Phase == v1alpha1.ReasonReplicated })
}

// entryAt returns what a current status says of a place. Of several entries, a problem comes first.
func (c *copier) entryAt(place Place) (Answer, bool) {
	i := slices.IndexFunc(c.reported, func(t v1alpha1.TargetStatus) bool { return placeOf(t) == place })
	if i < 0 || !c.current() {
		return Answer{}, false
	}
	return c.fromTarget(c.reported[i]), true
}

func (c *copier) fromTarget(target v1alpha1.TargetStatus) Answer {
	a := Answer{Rule: c.ref(), Copy: new(placeOf(target)), Verdict: Verdict{target.Phase, target.Message}}
	if target.Phase == v1alpha1.ReasonReplicated {
		a.Verdict = replicated(*a.Copy)
	}
	return a
}

// unseen is the verdict on a write that is due, and of which no status says anything.
func (c *copier) unseen(due string) Verdict {
	if carrier, annotated := replication.AnnotatedObject(c.Owner); annotated {
		return Verdict{ReasonNotYetSeen, fmt.Sprintf("%s; if that lasts, see the Events of %s, and check that the operator is running", due, carrier)}
	}
	return unseen(c.Owner, c.current() && c.overflow() == troubled, due)
}

// summaryOf returns a resource's Ready condition or, while there is none, what is known without it.
func summaryOf(owner ownership.Owner, ready *metav1.Condition, fault error) Rule {
	rule := Rule{Ref: ruleRef(owner), Verdict: Verdict{ReasonNotYetSeen, "the operator has not looked at this spec yet; " + checkOperator}}
	if ready != nil {
		rule.Ready, rule.Verdict = ready.Status == metav1.ConditionTrue, Verdict{v1alpha1.Reason(ready.Reason), ready.Message}
	} else if fault != nil {
		rule.Verdict = verdictOf(fault)
	}
	return rule
}

func (c *copier) summary() Rule { return summaryOf(c.Owner, c.ready, c.Fault) }

func (g granter) summary() Rule {
	return summaryOf(g.Owner, readyOf(g.config, g.config.Observed()), g.Fault)
}
