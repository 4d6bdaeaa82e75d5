package controllers

import (
	"errors"
	"fmt"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/replicator"
)

// AddReplication adds the controllers for ReplicationConfigs, ReplicationTargetConfigs and ReplicationSourceConfigs.
func (s *Set) AddReplication(copies *replicator.Replicator) error {
	return errors.Join(
		addRule(s, v1alpha1.KindReplicationConfig, copies, replication.ForConfig,
			func(c *v1alpha1.ReplicationConfig) *v1alpha1.ReplicationStatus { return &c.Status }),
		addRule(s, v1alpha1.KindReplicationTargetConfig, copies, replication.ForTargetConfig,
			func(c *v1alpha1.ReplicationTargetConfig) *v1alpha1.ReplicationStatus { return &c.Status }),
		add(s, v1alpha1.KindReplicationSourceConfig, handler[*v1alpha1.ReplicationSourceConfig]{
			set:        func(c *v1alpha1.ReplicationSourceConfig) { copies.SetGrants(replication.ForSourceConfig(c)) },
			remove:     func(c *v1alpha1.ReplicationSourceConfig) { copies.RemoveGrants(replication.ForSourceConfig(c)) },
			fillStatus: s.fillGrantStatus,
		}),
	)
}

// addRule adds the controller for ReplicationConfigs, which push copies, or for ReplicationTargetConfigs, which pull them.
func addRule[T resource](s *Set, kind string, copies *replicator.Replicator, compile func(T, access.Policy) *replication.Rule, statusOf func(T) *v1alpha1.ReplicationStatus) error {
	return add(s, kind, handler[T]{
		set:        func(config T) { copies.Set(compile(config, s.hub.Policy)) },
		remove:     func(config T) { copies.Remove(compile(config, s.hub.Policy)) },
		fillStatus: func(config T) readiness { return fillRuleStatus(statusOf(config), kind, config, copies) },
	})
}

func fillRuleStatus(status *v1alpha1.ReplicationStatus, kind string, config resource, copies *replicator.Replicator) readiness {
	report, known := copies.Report(ownership.OwnerOf(kind, config), config)
	switch {
	case !known:
		return readiness{unknown: true}
	case report.Fault != nil:
		return failed(report.Fault) // The copies are kept, so the status keeps listing them.
	}
	status.Source, status.CopiesStatus = report.Source, report.CopiesStatus

	result := readiness{busy: report.Busy}
	switch {
	case report.SourceErr != nil:
		result.reason, result.message = refusal.ReasonOf(report.SourceErr), report.SourceErr.Error()
	case report.Problem != nil:
		result.reason, result.message = report.Problem.Phase, firstProblem(report.Wanted-report.Replicated, report.Problem.Message)
	case report.Wanted == 0:
		result.ready, result.reason, result.message = true, v1alpha1.ReasonReplicated, "no namespace of any cluster matches the targets"
	default:
		result.ready, result.reason, result.message = true, v1alpha1.ReasonReplicated, fmt.Sprintf("%d of %d copies are up to date", report.Replicated, report.Wanted)
	}
	return result
}

func (s *Set) fillGrantStatus(config *v1alpha1.ReplicationSourceConfig) readiness {
	problem := replication.ForSourceConfig(config).Fault
	config.Status.Sources = nil
	for _, source := range config.Spec.Sources {
		ref := replication.RefTo(source.LocalSource, config.Namespace)
		if err := s.hub.Sources[ref.Kind].Complete(ref.Namespace); err != nil {
			return readiness{busy: true, reason: refusal.ReasonOf(err), message: err.Error()}
		}
		status := v1alpha1.GrantedSourceStatus{LocalSource: source.LocalSource}
		if obj := s.hub.Sources[ref.Kind].Get(ref.NamespacedName); obj != nil {
			status.Found, status.Version = true, obj.GetResourceVersion()
		} else if problem == nil {
			problem = refusal.New(v1alpha1.ReasonSourceGone, "%s does not exist; create it, or take it out of spec.sources", ref)
		}
		config.Status.Sources = append(config.Status.Sources, status)
	}
	if problem != nil {
		return failed(problem)
	}
	return readiness{ready: true, reason: v1alpha1.ReasonGranted, message: "the allowed namespaces may pull every source"}
}
