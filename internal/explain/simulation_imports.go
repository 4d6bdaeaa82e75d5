package explain

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/saimport"
)

// importTokens writes the Secrets that saimport.Decide asks for. It assumes that each cluster issues and revokes tokens.
func (m *simulation) importTokens() {
	imports := map[ownership.Owner]*v1alpha1.ServiceAccountImport{}
	for _, secret := range all[*corev1.Secret](m.objects) {
		if mark, ours := m.hub.settings.Installation.Owns(secret, v1alpha1.OutputToken); ours && m.hub.listed[mark.Owner.Kind].has(mark.Owner.Namespace) {
			imports[mark.Owner] = nil
		}
	}
	for _, resource := range all[*v1alpha1.ServiceAccountImport](m.objects) {
		imports[ownership.OwnerOf(v1alpha1.KindServiceAccountImport, resource)] = resource
	}
	for owner, resource := range imports {
		if m.view.Watches(owner.Namespace) {
			m.importToken(owner, resource)
		}
	}
}

func (m *simulation) importToken(owner ownership.Owner, resource *v1alpha1.ServiceAccountImport) {
	installation := m.hub.settings.Installation
	id := copyID(v1alpha1.InCluster, refTo(replication.KindSecret, owner.Namespace, v1alpha1.ImportSecretName(owner.Name)))
	in := saimport.Input{Key: owner.Key(), Import: resource, Policy: m.hub.settings.Policy(), Clusters: map[string]*corev1.Secret{v1alpha1.InCluster: nil}}
	existing := m.objects[id]
	if secret, exists := existing.(*corev1.Secret); exists {
		mark, ours := installation.Owns(secret, v1alpha1.OutputToken)
		if in.SecretTaken = !ours || mark.Owner != owner; !in.SecretTaken {
			in.Record = saimport.ReadRecord(secret)
		}
	}
	for _, name := range saimport.ClusterNames(resource, in.Record) {
		if member, known := m.members[name]; known {
			in.Clusters[name] = member.Secret
		}
	}
	if token := in.Record.Token; token != nil && in.GrantNamespace(token.Account) != "" {
		m.grantedIn[owner] = in.GrantNamespace(token.Account)
	}
	in.GrantedIn = m.grantedIn[owner]

	planner := change.Planner{Installation: installation, Cluster: v1alpha1.InCluster, Kind: kube.Secret, Now: m.now}
	switch d := saimport.Decide(in); {
	case d.Want != nil && m.needsToken(in.Record.Token, *d.Want):
		token := &saimport.IssuedToken{TokenSpec: *d.Want}
		token.Value = notRequested
		data, _ := saimport.SecretData(owner.Name, token, clientcmdapi.Cluster{})
		secret, _ := saimport.NewSecret(in.Key, saimport.Record{Token: token}, data)
		c, _ := planner.Put(change.Output{Object: secret, Type: v1alpha1.OutputToken, Owner: owner, Source: in.Key}, existing)
		m.write(id, c)
	case d.Revoke != nil && existing != nil && !in.SecretTaken:
		m.write(id, planner.Delete(existing, *d.Revoke))
	}
}

// notRequested stands in for the value of a new token.
const notRequested = "not-requested-in-a-diff"

func (m *simulation) needsToken(current *saimport.IssuedToken, want saimport.TokenSpec) bool {
	switch {
	case current == nil:
		return true
	case current.Value == notRequested:
		return !equality.Semantic.DeepEqual(current.TokenSpec, want)
	}
	identity := current.Identity
	if member := m.members[want.Cluster]; want.Cluster != v1alpha1.InCluster {
		identity = cluster.IdentityOf(member.Server, member.CA, "")
	}
	return saimport.DecideRenewal(current, want, identity, time.Time{}, m.start) == saimport.Request
}
