package explain

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
)

const checkOperator = "if that lasts, check that the operator is running"

func verdictf(reason v1alpha1.Reason, format string, args ...any) Verdict {
	return Verdict{reason, fmt.Sprintf(format, args...)}
}

func verdictOf(err error) Verdict { return Verdict{refusal.ReasonOf(err), err.Error()} }

func answerOf(owner ownership.Owner, verdict Verdict) Answer {
	return Answer{Rule: new(Ref(owner)), Verdict: verdict}
}

func copyAnswer(owner ownership.Owner, place Place, verdict Verdict) Answer {
	return Answer{Rule: new(Ref(owner)), Copy: &place, Verdict: verdict}
}

// summaryOf returns a resource's Ready condition or, while there is none, what is known without it.
func summaryOf(owner ownership.Owner, ready *metav1.Condition, fault error) Rule {
	rule := Rule{Ref: Ref(owner), Verdict: Verdict{ReasonNotYetSeen, "the operator has not looked at this spec yet; " + checkOperator}}
	if ready != nil {
		rule.Ready, rule.Verdict = ready.Status == metav1.ConditionTrue, Verdict{v1alpha1.Reason(ready.Reason), ready.Message}
	} else if fault != nil {
		rule.Verdict = verdictOf(fault)
	}
	return rule
}

// pendingWrite returns the reason and message for a write that is due, and that no status mentions. statusFull says that the status has no room for it.
func pendingWrite(owner ownership.Owner, statusFull bool, due string) Verdict {
	switch obj, annotated := replication.AnnotatedObject(owner); {
	case annotated:
		return verdictf(ReasonNotYetSeen, "%s; if that lasts, see the Events of %s, and check that the operator is running", due, obj)
	case statusFull:
		return verdictf(ReasonUnknown, "%s, and the status is too full of problems to say whether that has failed; see the Events of %s", due, owner)
	}
	return verdictf(ReasonNotYetSeen, "%s, but the operator has not looked yet; %s", due, checkOperator)
}

// orphaned returns the reason and message for an output that is no longer wanted. It reports what the operator has recorded in the markers.
func orphaned(output Ref, mark ownership.Mark, cause string) Verdict {
	next := "has not been pruned yet; " + checkOperator
	switch {
	case mark.Retain:
		next = "is retained; delete it when it is no longer needed"
	case !mark.Due.IsZero():
		next = "is deleted once the deletion limit allows it; restore what it was made from to keep it"
	case !mark.DeleteAfter.IsZero():
		next = fmt.Sprintf("is deleted at %s; restore what it was made from to keep it", mark.DeleteAfter.UTC().Format(time.RFC3339))
	}
	return verdictf(v1alpha1.ReasonSourceGone, "%s, and %s %s", cause, output, next)
}

// ruleIsGone is the cause to give for a rule that no longer exists.
func ruleIsGone(owner ownership.Owner) string {
	if obj, annotated := replication.AnnotatedObject(owner); annotated {
		return obj.String() + " is gone or has lost its annotation"
	}
	return owner.String() + " is gone"
}
