package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
)

// aboutReaders returns what each rule of replication makes of an object as its source.
func (q *inquiry) aboutReaders(ctx context.Context, source replication.Ref) (answers []Answer, _ error) {
	for _, c := range q.book.sorted() {
		// aboutAnnotations tells of the object's own dialects.
		if carrier, _ := replication.AnnotatedObject(c.Owner); c.Source != source || carrier == source && refusal.Is(c.Fault, ReasonDialectOff) {
			continue
		}
		copies, err := q.aboutCopies(ctx, c, source)
		if err != nil {
			return nil, err
		}
		if len(copies) == 0 && len(c.warnings) == 0 {
			copies = append(copies, c.nowhere(q.namespaces != nil))
		}
		answers = append(answers, copies...)
	}
	for _, g := range q.book.granters {
		if len(g.BySource[source]) > 0 {
			answers = append(answers, Answer{Rule: new(ruleRef(g.Owner)), Verdict: g.verdict()})
		}
	}
	return answers, nil
}

// nowhere is the answer of a rule for which no place was found. certain says that all namespaces were tried.
func (c *copier) nowhere(certain bool) Answer {
	if !certain {
		return Answer{Rule: c.ref(), Verdict: Verdict{ReasonUnknown, "you may not list the namespaces that it picks from; ask for that right"}}
	}
	return Answer{Rule: c.ref(), Verdict: Verdict{ReasonNotSelected, "no namespace of any cluster matches its targets; widen them, or label a namespace"}}
}

func (g granter) verdict() Verdict {
	if g.Fault != nil {
		return verdictOf(g.Fault)
	}
	var patterns []string
	for _, allowed := range g.config.Spec.AllowedNamespaces {
		patterns = append(patterns, string(allowed.Name))
	}
	if len(patterns) == 0 {
		return Verdict{v1alpha1.ReasonNotAllowed, "it lets no namespace pull; list some in spec.allowedNamespaces"}
	}
	return Verdict{v1alpha1.ReasonGranted, "these namespaces may pull it: " + strings.Join(patterns, ", ")}
}

// aboutCopies says what becomes of each copy that one rule asks for of one source.
func (q *inquiry) aboutCopies(ctx context.Context, c *copier, source replication.Ref) (answers []Answer, _ error) {
	if c.Fault != nil {
		return []Answer{{Rule: c.ref(), Verdict: verdictOf(c.Fault)}}, nil
	}
	namespaces, err := q.namespacesFor(ctx, c, source)
	if err != nil {
		return nil, err
	}
	feed, names := q.feed(ctx, c, source), c.namesFor(source)
	judged := sets.New[Place]()
	for _, name := range names {
		for _, namespace := range namespaces {
			slot := q.slot(ctx, replication.Ref{Kind: source.Kind, NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}})
			if _, wanted := feed.Claim(slot); wanted {
				answers = append(answers, q.judge(ctx, feed, slot))
				judged.Insert(localPlace(slot.Ref))
			}
		}
	}
	if !c.current() {
		remote, err := q.aboutRemote(ctx, c, feed)
		return append(answers, remote...), err
	}
	// The user's rights end at the hub, so only the operator can tell of other clusters.
	for _, target := range c.reported {
		unseen := target.Cluster != v1alpha1.InCluster || target.Namespace == "" || q.namespaces == nil
		if unseen && !judged.Has(placeOf(target)) && (target.Name == "" || slices.Contains(names, target.Name)) {
			answers = append(answers, c.fromTarget(target))
		}
	}
	if c.overflow() != none && slices.ContainsFunc(c.Targets, func(t replication.Target) bool { return !t.Local() }) {
		q.miss("the status of %s is capped at %d copies, so some in other clusters may be missing", c.Owner, v1alpha1.MaxStatusEntries)
	}
	return answers, nil
}

// namespacesFor returns the namespaces of the hub that a rule could want a copy in.
func (q *inquiry) namespacesFor(ctx context.Context, c *copier, source replication.Ref) ([]string, error) {
	if err := q.listNamespaces(ctx); err != nil {
		return nil, err
	}
	namespaces := sets.New[string]()
	for _, target := range c.Targets {
		names, complete := target.NamespacesIn(hubCluster, source).Names()
		namespaces.Insert(names...)
		switch {
		case complete:
		case q.namespaces == nil:
			q.miss("you may not list namespaces, so the copies that %s places by pattern or label may be missing", c.Owner)
		default:
			namespaces = namespaces.Union(sets.KeySet(q.namespaces))
		}
	}
	return sets.List(namespaces), nil
}

func replicated(place Place) Verdict {
	return Verdict{v1alpha1.ReasonReplicated, fmt.Sprintf("the copy %s in cluster %s is up to date", place.Path(), place.Cluster)}
}
