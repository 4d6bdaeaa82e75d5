package importer

import (
	"cmp"
	"context"

	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/access"
)

// wanted returns the import's terms, as far as they may be had.
func (p *pass) wanted() terms {
	t := termsOf(p.resource.Spec)
	t.account = p.locate(t.account)
	if !p.hub.Policy.Trusts(p.key.Namespace) {
		t.Lifetime.Duration = min(t.Lifetime.Duration, access.TenantTokenLife)
	}
	return t
}

// locate lets a context's name, such as an EKS ARN, find the cluster that bootstrap
// registered under its DNS-safe form. Argo CD's own command registers it as it is, so the fleet may have both.
func (p *pass) locate(exact account) account {
	safe := exact
	safe.Cluster = kubeconfig.DNSSafe(exact.Cluster)
	_, hasExact := p.hub.Fleet.Get(exact.Cluster)
	_, hasSafe := p.hub.Fleet.Get(safe.Cluster)
	var held string
	if p.record.Token != nil {
		held = p.record.Token.Cluster
	}
	// A token stays with its cluster: with that of the exact name, even while it is out of the fleet.
	if hasSafe && held != exact.Cluster && (held == safe.Cluster || !hasExact || p.allowed(exact) != nil && p.allowed(safe) == nil) {
		return safe
	}
	return exact
}

func (p *pass) allowed(a account) error {
	cluster, known := p.hub.Fleet.Get(a.Cluster)
	if !known {
		_, err := p.cluster(a.Cluster)
		return err
	}
	var annotations map[string]string
	if cluster.Secret != nil {
		annotations = cluster.Secret.Annotations
	}
	return p.hub.Policy.MayImport(p.key.Namespace, a.Cluster, annotations, a.key())
}

// confirmWithdrawal returns nil if a grant that cannot be found is really gone. The local
// cluster is in the fleet even while its cluster Secret is unread, or goes with an uninstall.
func (p *pass) confirmWithdrawal(ctx context.Context, name string) error {
	if cluster, _ := p.hub.Fleet.Get(name); cluster.Secret != nil {
		return nil
	}
	return cmp.Or(p.hub.Secrets.Complete(p.hub.Policy.Namespace), p.hub.Secrets.Complete(p.hub.Policy.ArgoCDNamespace), p.hub.Guard.Verify(ctx))
}
