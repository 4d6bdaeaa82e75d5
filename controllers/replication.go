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

// AddReplication serves the three kinds of replication.
func (s *Set) AddReplication(copies *replicator.Replicator) error {
	return errors.Join(
		add(s, v1alpha1.KindReplicationConfig, rules[*v1alpha1.ReplicationConfig]{
			v1alpha1.KindReplicationConfig, s.hub.Policy, copies, replication.ForConfig,
			func(c *v1alpha1.ReplicationConfig) *v1alpha1.ReplicationStatus { return &c.Status },
		}),
		add(s, v1alpha1.KindReplicationTargetConfig, rules[*v1alpha1.ReplicationTargetConfig]{
			v1alpha1.KindReplicationTargetConfig, s.hub.Policy, copies, replication.ForTargetConfig,
			func(c *v1alpha1.ReplicationTargetConfig) *v1alpha1.ReplicationStatus { return &c.Status },
		}),
		add(s, v1alpha1.KindReplicationSourceConfig, grants{s.hub, copies}),
	)
}

// rules serves a kind that pushes or pulls.
type rules[T resource] struct {
	kind    string
	policy  access.Policy
	copies  *replicator.Replicator
	compile func(T, access.Policy) *replication.Rule
	status  func(T) *v1alpha1.ReplicationStatus
}

func (k rules[T]) declare(config T)  { k.copies.Set(k.compile(config, k.policy)) }
func (k rules[T]) withdraw(config T) { k.copies.Remove(k.compile(config, k.policy)) }

func (k rules[T]) report(config T) verdict {
	report, known := k.copies.Report(ownership.OwnerOf(k.kind, config), config)
	switch {
	case !known:
		return verdict{unknown: true}
	case report.Fault != nil:
		return faulted(report.Fault) // The lists stay, as the copies do.
	}
	status := k.status(config)
	status.Source, status.CopiesStatus = report.Source, report.CopiesStatus

	v := verdict{busy: report.Busy}
	switch {
	case report.SourceErr != nil:
		v.reason, v.message = refusal.ReasonOf(report.SourceErr), report.SourceErr.Error()
	case report.Problem != nil:
		v.reason, v.message = report.Problem.Phase, firstOf(report.Wanted-report.Replicated, report.Problem.Message)
	case report.Wanted == 0:
		v.ready, v.reason, v.message = true, v1alpha1.ReasonReplicated, "no namespace of any cluster matches the targets"
	default:
		v.ready, v.reason, v.message = true, v1alpha1.ReasonReplicated, fmt.Sprintf("%d of %d copies are up to date", report.Replicated, report.Wanted)
	}
	return v
}

// grants serves ReplicationSourceConfigs.
type grants struct {
	hub    *hub.Hub
	copies *replicator.Replicator
}

func (k grants) declare(config *v1alpha1.ReplicationSourceConfig) {
	k.copies.SetGrants(replication.ForSourceConfig(config))
}

func (k grants) withdraw(config *v1alpha1.ReplicationSourceConfig) {
	k.copies.SetGrants(replication.Grants{Owner: ownership.OwnerOf(v1alpha1.KindReplicationSourceConfig, config)})
}

func (k grants) report(config *v1alpha1.ReplicationSourceConfig) verdict {
	fault := replication.ForSourceConfig(config).Fault
	config.Status.Sources = nil
	for _, source := range config.Spec.Sources {
		ref := replication.RefTo(source.LocalSource, config.Namespace)
		if err := k.hub.Sources[ref.Kind].Complete(ref.Namespace); err != nil {
			return verdict{busy: true, reason: refusal.ReasonOf(err), message: err.Error()}
		}
		status := v1alpha1.GrantedSourceStatus{LocalSource: source.LocalSource}
		if obj := k.hub.Sources[ref.Kind].Get(ref.NamespacedName); obj != nil {
			status.Found, status.Version = true, obj.GetResourceVersion()
		} else if fault == nil {
			fault = refusal.New(v1alpha1.ReasonSourceGone, "%s does not exist; create it, or take it out of spec.sources", ref)
		}
		config.Status.Sources = append(config.Status.Sources, status)
	}
	if fault != nil {
		return faulted(fault)
	}
	return verdict{ready: true, reason: v1alpha1.ReasonGranted, message: "the allowed namespaces may pull every source"}
}
