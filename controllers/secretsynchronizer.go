package controllers

import (
	"fmt"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/registration"
	"kubeferry.dev/kubeferry/internal/registration/registrar"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/replicator"
)

// AddSecretSynchronizer serves SecretSynchronizers.
func (s *Set) AddSecretSynchronizer(clusters *registrar.Registrar, copies *replicator.Replicator) error {
	return add(s, v1alpha1.KindSecretSynchronizer, synchronizers{s.hub.Policy, clusters, copies})
}

type synchronizers struct {
	policy   access.Policy
	clusters *registrar.Registrar
	copies   *replicator.Replicator
}

func (k synchronizers) declare(s *v1alpha1.SecretSynchronizer) {
	k.clusters.Set(s)
	k.copies.Set(replication.ForSynchronizer(registration.Compile(s, k.policy)))
}

func (k synchronizers) withdraw(s *v1alpha1.SecretSynchronizer) {
	k.clusters.Remove(s)
	k.copies.Remove(replication.ForSynchronizer(registration.Compile(s, k.policy)))
}

func (k synchronizers) report(s *v1alpha1.SecretSynchronizer) verdict {
	clusters, clustersKnown := k.clusters.Report(s)
	copies, copiesKnown := k.copies.Report(ownership.OwnerOf(v1alpha1.KindSecretSynchronizer, s), s)
	if !clustersKnown || !copiesKnown {
		return verdict{unknown: true}
	}
	if clusters.Fault != nil {
		return faulted(clusters.Fault) // The lists stay, as the outputs do.
	}

	s.Status.Registered, s.Status.Problems = clusters.Registered, clusters.Problems
	s.Status.Clusters = clusters.Clusters[:min(len(clusters.Clusters), v1alpha1.MaxStatusEntries)]
	s.Status.Copies = nil
	if len(s.Spec.ReplicateTo) > 0 {
		s.Status.Copies = &copies.CopiesStatus
		s.Status.Problems += copies.Wanted - copies.Replicated
	}

	v := verdict{busy: copies.Busy}
	switch {
	case clusters.Problems > 0:
		v.reason, v.message = clusters.Clusters[0].Reason, firstOf(s.Status.Problems, clusters.Clusters[0].Message)
	case copies.Fault != nil:
		return faulted(copies.Fault)
	case copies.Problem != nil:
		v.reason, v.message = copies.Problem.Phase, firstOf(s.Status.Problems, copies.Problem.Message)
	case len(clusters.Clusters) == 0:
		v.ready, v.reason, v.message = true, v1alpha1.ReasonNoSources, "found no kubeconfig Secret in the namespaces "+clusters.Looked
	default:
		v.ready, v.reason = true, v1alpha1.ReasonRegistered
		v.message = fmt.Sprintf("%d of %d registered, from the namespaces %s", clusters.Registered, len(clusters.Clusters), clusters.Looked)
	}
	return v
}

// firstOf words the first of several problems.
func firstOf(problems int32, message string) string {
	if problems > 1 {
		return fmt.Sprintf("%s (and %d more in the status)", message, problems-1)
	}
	return message
}
