package replica

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/notice"
	"kubeferry.dev/kubeferry/internal/ownership"
	"kubeferry.dev/kubeferry/internal/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
	"kubeferry.dev/kubeferry/internal/selector"
)

// ForSynchronizer returns the rule of spec.replicateTo.
func ForSynchronizer(s *registration.Synchronizer) *Rule {
	rule := newRule(v1alpha1.KindSecretSynchronizer, s.Resource)
	rule.Source = Ref{Kind: kube.Secret.Kind, NamespacedName: types.NamespacedName{Namespace: s.Namespace}}
	rule.Fault, rule.Deletion = s.Fault, s.Deletion
	// The cluster Secret has had the long grace period. The copy only has to outlast its repair.
	rule.Deletion.Grace.Duration = min(s.Deletion.Grace.Duration, DefaultGracePeriod)

	for i, spec := range s.Resource.Spec.ReplicateTo {
		// By exact name, or whoever registers a cluster could attract the keys to all the others.
		target, err := compileTarget(spec, s.Namespace, selector.NewExact)
		if err != nil {
			return rule.invalid("spec.replicateTo[%d]: %v", i, err)
		}
		target.CopyLabels = selector.Everything()
		target.CopyAnnotations = s.Annotations()
		rule.Targets = append(rule.Targets, target)
	}
	return rule
}

func newRule(kind string, resource metav1.Object) *Rule {
	return &Rule{
		Owner: ownership.OwnerOf(kind, resource), Resource: notice.Ref(kind, resource),
		Generation: resource.GetGeneration(), Created: resource.GetCreationTimestamp().Time,
	}
}

func (r *Rule) invalid(format string, args ...any) *Rule {
	r.Targets, r.Fault = nil, refusal.New(v1alpha1.ReasonInvalidSpec, format, args...)
	return r
}
