package controllers

import (
	"errors"
	"fmt"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/fleet/hub"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/replicator"
)

// AddReplication adds the controllers for ReplicationConfigs, ReplicationTargetConfigs and ReplicationSourceConfigs.
func (s *Set) AddReplication(copies *replicator.Replicator) error {
	return errors.Join(
		add(s, v1alpha1.KindReplicationConfig, ruleHandler[*v1alpha1.ReplicationConfig]{
			v1alpha1.KindReplicationConfig, s.hub.Policy, copies, replication.ForConfig,
			func(c *v1alpha1.ReplicationConfig) *v1alpha1.ReplicationStatus { return &c.Status },
		}),
		add(s, v1alpha1.KindReplicationTargetConfig, ruleHandler[*v1alpha1.ReplicationTargetConfig]{
			v1alpha1.KindReplicationTargetConfig, s.hub.Policy, copies, replication.ForTargetConfig,
			func(c *v1alpha1.ReplicationTargetConfig) *v1alpha1.ReplicationStatus { return &c.Status },
		}),
		add(s, v1alpha1.KindReplicationSourceConfig, grantHandler{s.hub, copies}),
	)
}

// ruleHandler handles ReplicationConfigs, which push copies, and ReplicationTargetConfigs, which pull them.
type ruleHandler[T resource] struct {
	kind    string
	policy  access.Policy
	copies  *replicator.Replicator
	compile func(T, access.Policy) *replication.Rule
	status  func(T) *v1alpha1.ReplicationStatus
}

func (h ruleHandler[T]) set(config T)    { h.copies.Set(h.compile(config, h.policy)) }
func (h ruleHandler[T]) remove(config T) { h.copies.Remove(h.compile(config, h.policy)) }

func (h ruleHandler[T]) fillStatus(config T) readiness {
	report, known := h.copies.Report(ownership.OwnerOf(h.kind, config), config)
	switch {
	case !known:
		return readiness{unknown: true}
	case report.Fault != nil:
		return failed(report.Fault) // The copies are kept, so the status keeps listing them.
	}
	status := h.status(config)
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

// grantHandler handles ReplicationSourceConfigs.
type grantHandler struct {
	hub    *hub.Hub
	copies *replicator.Replicator
}

func (h grantHandler) set(config *v1alpha1.ReplicationSourceConfig) {
	h.copies.SetGrants(replication.ForSourceConfig(config))
}

func (h grantHandler) remove(config *v1alpha1.ReplicationSourceConfig) {
	h.copies.RemoveGrants(replication.ForSourceConfig(config))
}

func (h grantHandler) fillStatus(config *v1alpha1.ReplicationSourceConfig) readiness {
	problem := replication.ForSourceConfig(config).Fault
	config.Status.Sources = nil
	for _, source := range config.Spec.Sources {
		ref := replication.RefTo(source.LocalSource, config.Namespace)
		if err := h.hub.Sources[ref.Kind].Complete(ref.Namespace); err != nil {
			return readiness{busy: true, reason: refusal.ReasonOf(err), message: err.Error()}
		}
		status := v1alpha1.GrantedSourceStatus{LocalSource: source.LocalSource}
		if obj := h.hub.Sources[ref.Kind].Get(ref.NamespacedName); obj != nil {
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
