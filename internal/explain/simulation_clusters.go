package explain

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/registration"
)

// registerClusters writes the cluster Secrets that registration.Decide asks for.
func (m *simulation) registerClusters() {
	s := m.view
	s.kubeconfigs = nil
	for _, secret := range all[*corev1.Secret](m.objects) {
		if !s.settings.WatchesSecrets(secret.Namespace) {
			continue
		}
		source := registration.Source{Secret: secret, Owner: m.ownerOf(secret)}
		if len(s.settings.WatchNamespaces) == 0 { // Otherwise the operator reads no namespaces.
			source.Namespace = s.namespaces[secret.Namespace]
		}
		s.kubeconfigs = append(s.kubeconfigs, source)
	}
	in := s.clusterInput()
	in.Now, in.Limits, in.DeletedPolicies = m.now, m.limits(s.settings.DeletionLimit), m.clusterPolicies
	in.Observed = func(output *registration.Existing) registration.Observation { return m.observed[output.Key()] }
	in.Token = func(request registration.TokenRequest) (*cluster.Token, error) {
		if request.Reusable(m.start) {
			return request.Current, nil
		}
		return request.DryRunToken(), nil
	}
	for _, d := range registration.Decide(in) {
		if d.Candidate != nil && d.Candidate.ReadFrom.Owner.Unreadable != "" && d.Synchronizer.NeedsOwnerOf(d.Candidate.ReadFrom.Secret) {
			m.hub.notePartial("the owner of Secret %s cannot be read, so what its cluster Secret takes from there is not known", d.Source())
		}
		if d.Registration != nil && d.Existing != nil {
			m.observed[d.Existing.Key()] = registration.Observation{SourceSeen: true, Origins: d.Registration.Record.Origins}
		}
		m.write(secretID(d.Change.Ref.NamespacedName), d.Change)
	}
	for _, sync := range s.synchronizers {
		m.clusterPolicies[sync.Owner] = sync.Deletion
	}
}

// ownerOf returns the owner of a source, as the edits leave it.
func (m *simulation) ownerOf(secret *corev1.Secret) registration.Owner {
	for _, ref := range registration.OwnerRefs(secret) {
		for _, namespace := range []string{secret.Namespace, metav1.NamespaceNone} {
			switch e, edited := m.edits[hubID(ref.GroupKind, &metav1.ObjectMeta{Namespace: namespace, Name: ref.Name})]; {
			case edited && e.after == nil:
				return registration.Owner{}
			case edited && ref.Is(e.after):
				owner := ref.Owner()
				owner.Object = e.after
				return owner
			}
		}
	}
	return m.owners[secret]
}
