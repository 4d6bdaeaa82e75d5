package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/registration"
)

// inquiry is the work on one Explanation.
type inquiry struct {
	*view
	rules   synchronizers
	outputs registrations
	// decisions is the plan for the whole hub. It is nil until an answer needs it.
	decisions []registration.Decision
}

// Explain says why a Secret is, or is not, registered or copied. It fails only if it can say nothing.
func (h Hub) Explain(ctx context.Context, key types.NamespacedName) (*Explanation, error) {
	v, err := h.open(ctx)
	if err != nil {
		return nil, err
	}
	q := &inquiry{view: v}
	e := &Explanation{TypeMeta: metav1.TypeMeta{APIVersion: APIVersion, Kind: "Explanation"}, Object: secretRef(key), Answers: []Answer{}}

	q.rules, err = v.listSynchronizers(ctx, everywhere(key.Namespace))
	if errors.Is(err, errCRDsMissing) {
		e.Answers = append(e.Answers, Answer{Verdict: verdictOf(err)})
	} else if err != nil {
		return nil, err
	}
	if q.outputs, err = v.listRegistrations(ctx, q.rules); err != nil {
		return nil, err
	}
	answers, err := q.answer(ctx, key, e)
	if err != nil {
		return nil, err
	}
	if e.Answers = append(e.Answers, answers...); len(e.Answers) == 0 && e.Origin == nil {
		return nil, fmt.Errorf("cannot tell what becomes of %s with your rights:\n  %s", e.Object, strings.Join(v.Notes, "\n  "))
	}
	slices.SortStableFunc(e.Answers, func(a, b Answer) int { return cmp.Compare(a.remoteness(), b.remoteness()) })
	e.Caveats = v.Caveats
	return e, nil
}

// answer also sets the origin in e.
func (q *inquiry) answer(ctx context.Context, key types.NamespacedName, e *Explanation) ([]Answer, error) {
	secret := &corev1.Secret{}
	switch err := q.Client.Get(ctx, key, secret); {
	case apierrors.IsNotFound(err):
		return q.aboutMissing(key), nil
	case apierrors.IsForbidden(err):
		q.miss("you may not get Secret %s, so only what statuses list can be told", key)
		return q.aboutHidden(key), nil
	case err != nil:
		return nil, err
	}
	if e.Origin = q.originOf(secret); e.Origin != nil {
		return q.aboutOutput(ctx, secret)
	}

	var answers []Answer
	if len(q.rules.all) == 0 && !q.rules.read.empty() {
		where := ""
		if !q.rules.read.all {
			where = " that you may list"
		}
		answers = append(answers, Answer{Verdict: Verdict{ReasonNoSynchronizer, fmt.Sprintf(
			"there is no SecretSynchronizer%s; create one in %s, with %s in spec.source.namespaces", where, q.settings.Namespace, key.Namespace)}})
	}
	for _, s := range q.rules.all {
		found, err := q.aboutSource(ctx, s, secret)
		if err != nil {
			return nil, err
		}
		answers = append(answers, found...)
	}
	for _, output := range q.outputs.bySource[key] {
		if q.rules.gone(output.Mark.Owner) {
			answers = append(answers, q.leftBehind(output, output.Mark.Owner.String()+" is gone"))
		}
	}
	return answers, nil
}

func (q *inquiry) aboutMissing(key types.NamespacedName) []Answer {
	answers := []Answer{{Verdict: Verdict{
		ReasonNotFound,
		fmt.Sprintf("there is no Secret %s; check the namespace and the name, or wait for its producer to write it", key),
	}}}
	for _, output := range q.outputs.bySource[key] {
		answers = append(answers, q.leftBehind(output, "its source is gone"))
	}
	// A copy that is wanted here, and could not be written.
	return append(answers, q.reportedAt(localSecret(key))...)
}

func (q *inquiry) aboutHidden(key types.NamespacedName) (answers []Answer) {
	for _, s := range q.rules.all {
		for _, entry := range s.entries(key, "") {
			answers = append(answers, q.fromEntry(s, entry))
		}
	}
	return append(answers, q.reportedAt(localSecret(key))...)
}

// leftBehind is the answer for a cluster Secret that is no longer wanted.
func (q *inquiry) leftBehind(output *registration.Standing, cause string) Answer {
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
