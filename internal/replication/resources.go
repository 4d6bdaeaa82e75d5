package replication

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/selector"
)

// ForSynchronizer returns the rule of spec.replicateTo.
func ForSynchronizer(s cluster.SecretSet) *Rule {
	rule := newRule(v1alpha1.KindSecretSynchronizer, s.Resource)
	rule.Source = Ref{Kind: KindSecret, NamespacedName: types.NamespacedName{Namespace: s.Namespace}}
	rule.Fault, rule.Deletion = s.Fault, s.Deletion
	// The cluster Secret has its own, longer grace period. The copy only has to stay while a deleted cluster Secret is created again.
	rule.Deletion.Grace.Duration = min(s.Deletion.Grace.Duration, DefaultGracePeriod)

	for i, spec := range s.Resource.Spec.ReplicateTo {
		// Clusters must be listed by exact name. With a pattern, whoever registers a cluster could have it selected, and receive the credentials of all the others.
		target, err := compileTarget(spec, s.Namespace, selector.NewExact)
		if err != nil {
			return rule.invalid("spec.replicateTo[%d]: %v", i, err)
		}
		target.CopyLabels = selector.Everything()
		target.CopyAnnotations = s.Annotations
		rule.Targets = append(rule.Targets, target)
	}
	return rule
}

// ForConfig returns the rule of a ReplicationConfig.
func ForConfig(config *v1alpha1.ReplicationConfig, policy access.Policy) *Rule {
	spec := config.Spec
	rule := newRule(v1alpha1.KindReplicationConfig, config).withUpkeep(spec.Upkeep)
	rule.Source = RefTo(spec.Source, config.Namespace)

	labels, err := selector.Compile(spec.CopyLabels...)
	if err != nil {
		return rule.invalid("spec.copyLabels: %v", err)
	}
	if spec.CopyLabels == nil {
		labels = selector.Everything()
	}
	annotations, err := selector.Compile(spec.CopyAnnotations...)
	if err != nil {
		return rule.invalid("spec.copyAnnotations: %v", err)
	}
	return rule.withTargets(spec.Targets, policy, labels, annotations)
}

// ForTargetConfig returns the rule of a ReplicationTargetConfig. It copies no metadata, since a grant covers data alone.
func ForTargetConfig(config *v1alpha1.ReplicationTargetConfig, policy access.Policy) *Rule {
	spec := config.Spec
	rule := newRule(v1alpha1.KindReplicationTargetConfig, config).withUpkeep(spec.Upkeep)
	rule.Source = RefTo(spec.Source.LocalSource, cmp.Or(string(spec.Source.Namespace), config.Namespace))

	var targets []v1alpha1.Target
	if spec.Targets == nil {
		targets = append(targets, v1alpha1.Target{}) // By default there is one copy, in the rule's namespace.
	}
	for _, shape := range spec.Targets {
		targets = append(targets, v1alpha1.Target{Shape: shape})
	}
	return rule.withTargets(targets, policy, selector.Patterns{}, selector.Patterns{})
}

// withUpkeep applies the resource's adopt, deletion and suspend fields.
func (r *Rule) withUpkeep(upkeep v1alpha1.Upkeep) *Rule {
	r.Adopt, r.Deletion = upkeep.Adopt, ownership.DeletionFor(upkeep.Deletion, DefaultGracePeriod)
	r.GraceSet = upkeep.Deletion.GracePeriod != nil
	if upkeep.Suspend {
		r.Fault = refusal.New(v1alpha1.ReasonSuspended, "spec.suspend is set, so the copies stay as they are; unset it to go on")
	}
	return r
}

// withTargets compiles the rule's targets, or sets its Fault if one is invalid or not allowed.
// labels and annotations select the source's metadata that the copies get too.
func (r *Rule) withTargets(specs []v1alpha1.Target, policy access.Policy, labels, annotations selector.Patterns) *Rule {
	for i, spec := range specs {
		target, err := compileTarget(spec, r.Owner.Namespace, selector.New)
		if err != nil {
			return r.invalid("spec.targets[%d]: %v", i, err)
		}
		hasSelector := spec.Clusters != nil || spec.Namespaces != nil
		copyKey := types.NamespacedName{Namespace: cmp.Or(string(spec.Namespace), r.Owner.Namespace), Name: target.NameFor(r.Source)}
		if !hasSelector && copyKey == r.Source.NamespacedName {
			return r.invalid("spec.targets[%d] is the source itself; give it another name, namespace or cluster", i)
		}
		keys := slices.AppendSeq(slices.Collect(maps.Keys(spec.Labels)), maps.Keys(spec.Annotations))
		privileged := slices.DeleteFunc(keys, func(key string) bool { return !access.Privileged(key) })
		if len(privileged) > 0 && !policy.Trusts(r.Owner.Namespace) {
			r.Targets, r.Fault = nil, refusal.New(v1alpha1.ReasonNotAllowed,
				"spec.targets[%d]: only a rule in a trusted namespace may put %s on a copy; remove it", i, slices.Min(privileged))
			return r
		}
		target.CopyLabels, target.CopyAnnotations = labels, annotations
		r.Targets = append(r.Targets, target)
	}
	return r
}

func newRule(kind string, resource metav1.Object) *Rule {
	owner := ownership.OwnerOf(kind, resource)
	return &Rule{
		Owner: owner, Generation: resource.GetGeneration(), Created: resource.GetCreationTimestamp().Time,
		Resource: corev1.ObjectReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind, Namespace: owner.Namespace, Name: owner.Name, UID: resource.GetUID()},
		Evidence: []change.Evidence{change.SameSpec(change.RuleRef(owner), resource)},
	}
}

func (r *Rule) invalid(format string, args ...any) *Rule {
	r.Targets, r.Fault = nil, refusal.New(v1alpha1.ReasonInvalidSpec, format, args...)
	return r
}
