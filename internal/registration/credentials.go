package registration

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/satoken"
)

// The defaults of mode ServiceAccount.
const (
	defaultAccount     = "kubeferry-manager"
	defaultClusterRole = "cluster-admin"
	defaultLifetime    = 720 * time.Hour
)

// shortLife is the remaining life under which a copied credential is worth a remark.
const shortLife = 24 * time.Hour

// TokenSpec returns nil unless the mode is ServiceAccount.
func (s *Synchronizer) TokenSpec() *cluster.TokenSpec {
	spec := s.Resource.Spec
	if spec.Credentials.Mode != v1alpha1.ModeServiceAccount {
		return nil
	}
	account := spec.Credentials.ServiceAccount
	return &cluster.TokenSpec{
		Namespace: cmp.Or(string(account.Namespace), metav1.NamespaceSystem), Name: cmp.Or(account.Name, defaultAccount),
		ClusterRole: cmp.Or(account.ClusterRole, defaultClusterRole), Namespaces: slices.Sorted(slices.Values(s.limitedTo())),
		Lifetime: *cmp.Or(account.Lifetime, &metav1.Duration{Duration: defaultLifetime}),
	}
}

func (s *Synchronizer) limitedTo() (namespaces []string) {
	for _, namespace := range s.Resource.Spec.ArgoCD.Namespaces {
		namespaces = append(namespaces, string(namespace))
	}
	return namespaces
}

func (s *Synchronizer) mode() v1alpha1.CredentialsMode {
	return cmp.Or(s.Resource.Spec.Credentials.Mode, v1alpha1.ModeCopy)
}

// login sets the candidate's config. In mode ServiceAccount that is the login to mint with, which Render replaces.
func (c *Candidate) login(v values) (err error) {
	s := c.Synchronizer
	if mode := s.mode(); mode == v1alpha1.ModeCopy || mode == v1alpha1.ModeServiceAccount {
		c.expires = c.Entry.Credential.Expiry()
		return c.Entry.ValidateCredential()
	}

	provider, spec := string(s.mode()), s.Resource.Spec.Credentials
	if err := c.Entry.ValidateForCloud(provider); err != nil {
		return err
	}
	login := c.Entry.CloudDefaults(provider)
	if login.ClusterName, err = require(s.templates.eksName, v, login.ClusterName); err != nil {
		return c.badTemplate(err)
	}
	if s.mode() == v1alpha1.ModeAWS && login.ClusterName == "" {
		return refusal.New(v1alpha1.ReasonNoCredentials, "Secret %s does not tell the cluster's name in EKS; set spec.credentials.aws.clusterName", c.Source)
	}
	login.Region, login.RoleARN, login.Profile = cmp.Or(spec.AWS.Region, login.Region), cmp.Or(spec.AWS.RoleARN, login.RoleARN), cmp.Or(spec.AWS.Profile, login.Profile)
	login.ClientID, login.TenantID = cmp.Or(spec.Azure.ClientID, login.ClientID), cmp.Or(spec.Azure.TenantID, login.TenantID)
	c.Cluster.Credential = argocd.CloudCredential(login)
	return nil
}

// Held returns the minted token in the existing output, or nil if there is none that could be for the candidate's cluster.
func (d Decision) Held() *cluster.Token {
	if d.Existing == nil || d.Existing.Record.Token == nil ||
		!d.Existing.Record.SameEndpoint(cluster.IdentityOf(d.Candidate.Cluster.Server, d.Candidate.Entry.CA, "")) {
		return nil
	}
	held := *d.Existing.Record.Token
	written, _ := argocd.Decode(d.Existing.Secret) // A damaged config holds no token.
	if held.Value = written.Credential.Token; !satoken.IsFor(held.Value, held.Account()) {
		return nil
	}
	return &held
}

// setCredential puts the credential that Argo CD gets into config, and says what is wrong with its life.
func (r *Rendering) setCredential(c *Candidate, credential *cluster.Credential, facts Facts) {
	if c.Synchronizer.mode() == v1alpha1.ModeServiceAccount {
		*credential, r.Record.Token, r.CredentialExpires = cluster.Credential{Token: facts.Token.Value}, facts.Token, facts.Token.Expires
		if facts.Token.RenewAt.After(facts.Now) {
			r.expire(facts.Token.RenewAt)
		}
		return
	}
	r.CredentialExpires = c.expires
	switch left := c.expires.Sub(facts.Now); {
	case c.expires.IsZero():
	case left <= 0:
		r.Objection = cmp.Or(r.Objection, refusal.New(v1alpha1.ReasonCredentialsExpired,
			"Secret %s: its credential has expired; have its producer renew it, and set spec.credentials.mode to %s for one that lasts", c.Source, c.Entry.RecommendedMode()))
	case left <= shortLife:
		r.Remark = fmt.Sprintf("Secret %s: its credential is short-lived, and each new one makes Argo CD list the whole cluster again; set spec.credentials.mode to %s",
			c.Source, c.Entry.RecommendedMode())
		r.expire(c.expires)
	default:
		r.expire(c.expires.Add(-shortLife))
	}
}
