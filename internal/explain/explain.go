package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
	"kubeferry.dev/kubeferry/internal/replication"
)

// inquiry is the work on one Explanation, or on one Status.
type inquiry struct {
	*view
	rules   synchronizers
	outputs registrations
	// decisions is the plan for the whole hub. It is nil until an answer needs it, and so is fleet.
	decisions []registration.Decision
	fleet     *roster

	book    rulebook
	shelves map[string]*shelf
	fetched map[replication.Ref]fetched
	feeds   map[feedKey]*replication.Source
	// writers has the feeds under each name that they write, in whichever namespace.
	writers map[replication.Ref][]feedKey
}

func (h Hub) inquire(ctx context.Context) (*inquiry, error) {
	v, err := h.open(ctx)
	return &inquiry{
		view: v, book: rulebook{copiers: map[ownership.Owner]*copier{}, read: map[string]scope{}},
		shelves: map[string]*shelf{}, fetched: map[replication.Ref]fetched{}, feeds: map[feedKey]*replication.Source{}, writers: map[replication.Ref][]feedKey{},
	}, err
}

// Explain says why an object of a replicable kind is, or is not, registered or copied. It fails only if it can say nothing.
func (h Hub) Explain(ctx context.Context, kind string, key types.NamespacedName) (*Explanation, error) {
	q, err := h.inquire(ctx)
	if err != nil {
		return nil, err
	}
	ref := replication.Ref{Kind: kind, NamespacedName: key}
	e := &Explanation{TypeMeta: metav1.TypeMeta{APIVersion: APIVersion, Kind: "Explanation"}, Object: objectRef(ref), Answers: []Answer{}}

	if q.rules, err = q.listSynchronizers(ctx, everywhere(key.Namespace)); errors.Is(err, errCRDsMissing) {
		e.Answers, err = append(e.Answers, Answer{Verdict: verdictOf(err)}), nil
	} else if err == nil {
		err = q.listRules(ctx, everywhere(key.Namespace))
	}
	if err == nil && kind == kube.Secret.Kind {
		q.outputs, err = q.listRegistrations(ctx, q.rules)
	}
	if err == nil {
		err = q.shelve(ctx, kind, key.Namespace)
	}
	if err != nil {
		return nil, err
	}
	answers, err := q.answer(ctx, ref, e)
	if err != nil {
		return nil, err
	}
	if e.Answers = append(e.Answers, answers...); len(e.Answers) == 0 && e.Origin == nil {
		return nil, fmt.Errorf("cannot tell what becomes of %s with your rights:\n  %s", e.Object, strings.Join(q.Notes, "\n  "))
	}
	e.excuseOperator()
	slices.SortStableFunc(e.Answers, func(a, b Answer) int { return cmp.Compare(a.remoteness(), b.remoteness()) })
	e.Caveats = q.Caveats
	return e, nil
}

// answer also sets the origin in e.
func (q *inquiry) answer(ctx context.Context, ref replication.Ref, e *Explanation) ([]Answer, error) {
	obj, err := q.get(ctx, ref)
	hidden := refusal.Is(err, ReasonUnknown)
	if err != nil && !hidden {
		return nil, err
	}
	if obj != nil {
		q.enterAnnotations(ref.Kind, obj) // The user may have the right to get it, and not to list it.
	}
	q.indexFeeds()
	writers := q.aboutWriters(ctx, ref)
	readers, err := q.aboutReaders(ctx, ref)
	switch {
	case err != nil:
		return nil, err
	case hidden:
		q.miss("you may not get %s, so only what statuses list can be told", ref)
		if ref.Kind == kube.Secret.Kind {
			writers = append(q.aboutHidden(ref.NamespacedName), writers...)
		}
		return append(writers, readers...), nil
	case obj == nil:
		return slices.Concat(q.aboutMissing(ref, len(writers) > 0), writers, readers), nil
	}

	e.Origin = q.originOf(ref.Kind, obj)
	owner, err := q.aboutOwner(ctx, e.Origin)
	if err != nil {
		return nil, err
	}
	edges, err := q.aboutDownsync(ctx, replication.Kinds[ref.Kind].GroupKind(), obj)
	if err != nil {
		return nil, err
	}
	copies := slices.Concat(owner, writers, q.aboutUnclaimed(ctx, ref, obj, writers), q.aboutAnnotations(ref.Kind, obj), readers, edges)
	secret, isSecret := obj.(*corev1.Secret)
	var clusters []Answer
	switch {
	case isSecret && e.Origin == nil:
		clusters, err = q.aboutKubeconfig(ctx, secret)
	case isSecret && e.Origin.Output == v1alpha1.OutputCluster:
		clusters, err = q.aboutClusterSecret(ctx, secret)
	}
	if answers := slices.Concat(clusters, copies); len(answers) > 0 || e.Origin != nil || err != nil {
		return answers, err
	}
	return q.aboutUnwanted(obj), nil
}

// aboutKubeconfig returns what the synchronizers make of a Secret that is no output.
func (q *inquiry) aboutKubeconfig(ctx context.Context, secret *corev1.Secret) (answers []Answer, _ error) {
	for _, s := range q.rules.all {
		found, err := q.aboutSource(ctx, s, secret)
		if err != nil {
			return nil, err
		}
		answers = append(answers, found...)
	}
	for _, output := range q.outputs.bySource[client.ObjectKeyFromObject(secret)] {
		if q.rules.gone(output.Mark.Owner) {
			answers = append(answers, q.leftBehind(output, departure(output.Mark.Owner)))
		}
	}
	return answers, nil
}

// aboutUnwanted is for an object of which no rule has anything to say.
func (q *inquiry) aboutUnwanted(obj client.Object) []Answer {
	qualified := func(read scope) string {
		if read.all {
			return ""
		}
		return " that you may list"
	}
	var answers []Answer
	if _, isSecret := obj.(*corev1.Secret); isSecret && !q.rules.read.empty() {
		answers = append(answers, Answer{Verdict: Verdict{ReasonNoSynchronizer, fmt.Sprintf(
			"there is no SecretSynchronizer%s; create one in %s, with %s in spec.source.namespaces", qualified(q.rules.read), q.settings.Namespace, obj.GetNamespace())}})
	}
	if read := q.book.read[v1alpha1.KindReplicationConfig]; read.has(obj.GetNamespace()) {
		answers = append(answers, Answer{Verdict: Verdict{ReasonNoRule, fmt.Sprintf(
			"no rule%s copies it; create a ReplicationConfig in %s that names it", qualified(read), obj.GetNamespace())}})
	}
	return answers
}

// aboutMissing is for a name that nothing has. wanted says that a rule asks for a copy there.
func (q *inquiry) aboutMissing(ref replication.Ref, wanted bool) []Answer {
	remedy := "check the namespace, the name and --kind, or wait for its producer to write it"
	if wanted {
		remedy = "see what the rules that want it say"
	}
	answers := []Answer{{Verdict: Verdict{ReasonNotFound, fmt.Sprintf("there is no %s; %s", ref, remedy)}}}
	for _, output := range q.outputs.bySource[ref.NamespacedName] {
		answers = append(answers, q.leftBehind(output, "its source is gone"))
	}
	return answers
}

// aboutHidden returns what the statuses of the synchronizers say of a source.
func (q *inquiry) aboutHidden(key types.NamespacedName) (answers []Answer) {
	for _, s := range q.rules.all {
		for _, entry := range s.entries(key, "") {
			answers = append(answers, q.fromEntry(s, entry))
		}
	}
	return answers
}

// leftBehind is the answer for a cluster Secret that is no longer wanted.
func (q *inquiry) leftBehind(output *registration.Existing, cause string) Answer {
	a := Answer{Rule: new(ruleRef(output.Mark.Owner)), Cluster: new(recorded(output)), Verdict: outlived(secretRef(output.Key()), output.Mark, cause)}
	if s, known := q.rules.find(output.Mark.Owner); known && s.Fault != nil {
		a.Verdict = verdictOf(s.Fault)
	}
	return a
}

// remoteness orders answers by how close their rule comes to taking the object.
func (a Answer) remoteness() int {
	if a.Cluster != nil || a.Copy != nil {
		return 0
	}
	return 1 + slices.Index([]v1alpha1.Reason{
		ReasonWrongKey, ReasonNotKubeconfig, ReasonNotSelected, v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonNotAllowed, ReasonWrongNamespace,
	}, a.Reason)
}
