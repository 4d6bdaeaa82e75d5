// Package saimport decides what happens to the token of a ServiceAccountImport. It reads nothing and writes nothing.
//
// An import's tokens are bound to an empty Secret in the account's namespace, and deleting that Secret revokes them.
// Tokens that are not revoked yet are recorded on the import's own Secret, which is kept until they are.
// An import therefore needs no finalizer, and can be deleted while its cluster is unreachable.
package saimport

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

const defaultLifetime = 12 * time.Hour

// Input is everything that the decisions about one import depend on.
type Input struct {
	Key types.NamespacedName
	// Import is nil if it has been deleted.
	Import *v1alpha1.ServiceAccountImport
	Record Record
	Policy access.Policy
	// Clusters maps a cluster's name to its Argo CD cluster Secret, for those of ClusterNames that the operator knows (its fleet).
	// An annotation on that Secret holds the grants, which say what namespace may import which account. The hub, where the operator
	// runs, is in the fleet even without a Secret, and then maps to nil.
	Clusters map[string]*corev1.Secret
	// ClustersErr is why the cluster Secrets could not all be read. The hub may then have one although it maps to nil.
	ClustersErr error
	// GrantedIn is the namespace of the cluster Secret whose grant last allowed the token, as the operator remembers it. If set, it
	// overrides Record.Token.GrantedIn, which a user can edit.
	GrantedIn string
	// SecretTaken is true if someone else's Secret has the name of the import's.
	SecretTaken bool
	// NamespaceDeleting is true if the import's namespace is being deleted.
	NamespaceDeleting bool
}

// Decision says what should happen to an import's token.
type Decision struct {
	// Revoke is set if the current token must be revoked. The caller first reads the objects in its Evidence again, and revokes only
	// if they have not changed.
	Revoke *change.Cause
	// Want is the token that the import should have. If it is nil, no token is requested or renewed.
	Want *TokenSpec
	// Refusal says why an import that exists has no Want.
	Refusal error
}

// Decide revokes a token only for a deleted import or a withdrawn grant. With any other problem, the last token stays.
func Decide(in Input) (d Decision) {
	if in.Import == nil {
		gone := change.Absent(change.OnHub(v1alpha1.GroupVersion.WithKind(v1alpha1.KindServiceAccountImport), in.Key))
		return Decision{Revoke: &change.Cause{Reason: "its import was deleted", Evidence: []change.Evidence{gone}}}
	}
	if token := in.Record.Token; token != nil && in.grantWithdrawn(token) {
		withdrawn := &change.Cause{Reason: "its grant was withdrawn"}
		if secret := in.Clusters[token.Cluster]; secret != nil {
			ref := change.OnHub(corev1.SchemeGroupVersion.WithKind("Secret"), types.NamespacedName{Namespace: secret.Namespace, Name: secret.Name})
			withdrawn.Evidence = []change.Evidence{change.Unchanged(ref, secret)}
		} else if in.ClustersErr != nil {
			return Decision{Refusal: in.ClustersErr} // The grant may be on a cluster Secret that could not be read.
		}
		d.Revoke, in.Record = withdrawn, in.Record.WithoutToken()
	}
	want := in.tokenSpec()
	switch err := in.checkAccess(want.Account); {
	case err != nil:
		d.Refusal = err
	case in.Import.Spec.Suspend:
		d.Refusal = refusal.New(v1alpha1.ReasonSuspended, "spec.suspend is set, so the token is not renewed; unset it to go on")
	case in.SecretTaken:
		d.Refusal = refusal.New(v1alpha1.ReasonConflict,
			"Secret %s/%s exists and is not this import's; delete it, or rename the import", in.Key.Namespace, v1alpha1.ImportSecretName(in.Key.Name))
	case in.NamespaceDeleting:
		d.Refusal = refusal.New(v1alpha1.ReasonNamespaceMissing, "namespace %s is being deleted, so no new token is made", in.Key.Namespace)
	default:
		d.Want = &want
	}
	return d
}

// grantWithdrawn reports whether a grant allowed a token, and someone has removed that grant. A token that is forbidden only
// because a flag has changed, such as --trusted-namespaces or --argocd-namespace, is not revoked and is left to expire.
func (in Input) grantWithdrawn(token *IssuedToken) bool {
	grantedIn := cmp.Or(in.GrantedIn, token.GrantedIn)
	if grantedIn == "" {
		return false // The token was issued to a trusted namespace, or its grant is not known.
	}
	// Grants are on cluster Secrets, which the operator reads in its own namespace and in Argo CD's.
	// A grant in any other namespace may still be there, unseen.
	stillRead := grantedIn == in.Policy.Namespace || grantedIn == in.Policy.ArgoCDNamespace
	return stillRead && in.isForbidden(token.Account)
}

// GrantNamespace returns the namespace of the cluster Secret whose grant allows an account. It is empty if none does, or none is needed.
func (in Input) GrantNamespace(account Account) string {
	if in.Policy.Trusts(in.Key.Namespace) || in.checkAccess(account) != nil {
		return ""
	}
	return in.Clusters[account.Cluster].Namespace
}

// DueRevocations returns the pending revocations to carry out now. If someone deletes the import's Secret, its account gets a
// pending revocation although the import still asks for that account and is allowed to. That one is left out, because running pods
// may still use its token.
func DueRevocations(in Input) []Revocation {
	active := in.Import != nil && !in.Import.Spec.Suspend && !in.SecretTaken
	if active {
		if account := in.tokenSpec().Account; !in.isForbidden(account) {
			return in.Record.WithoutRevocation(account).PendingRevocations
		}
	}
	return in.Record.PendingRevocations
}

// Renewal is what to do about a token that is wanted.
type Renewal int

// The values of Renewal.
const (
	// Keep leaves the token as it is.
	Keep Renewal = iota
	// Verify asks the cluster whether it still accepts the token, since the account may have been recreated.
	Verify
	// Request asks the cluster for a new token.
	Request
)

// DecideRenewal compares the current token, which may be nil, with the wanted one. If verifyAt is zero, tokens are not verified.
func DecideRenewal(current *IssuedToken, want TokenSpec, identity cluster.Identity, verifyAt, now time.Time) Renewal {
	switch {
	case !current.BelongsTo(want.Account, identity), current.Due(now):
		return Request
	case current.Lifetime != want.Lifetime, !slices.Equal(current.Audiences, want.Audiences):
		return Request
	case verifyAt.IsZero() || now.Before(verifyAt):
		return Keep
	}
	return Verify
}

// ClusterNames returns the names of the clusters that an import, which may be nil, and its record can refer to.
func ClusterNames(resource *v1alpha1.ServiceAccountImport, record Record) (names []string) {
	if resource != nil {
		names = append(names, resource.Spec.ClusterName, kubeconfig.DNSSafe(resource.Spec.ClusterName))
	}
	for _, revocation := range record.PendingRevocations {
		names = append(names, revocation.Cluster)
	}
	if record.Token != nil {
		names = append(names, record.Token.Cluster)
	}
	return names
}

// UnknownCluster returns the refusal for a name that is not in the fleet.
func UnknownCluster(name string) error {
	return refusal.New(v1alpha1.ReasonUnknownCluster, "the fleet has no cluster %s; run kubeferry bootstrap, or correct spec.clusterName", name)
}

// tokenSpec returns what the import asks for. The lifetime is limited unless its namespace is trusted.
func (in Input) tokenSpec() TokenSpec {
	spec := in.Import.Spec
	lifetime := *cmp.Or(spec.Lifetime, &metav1.Duration{Duration: defaultLifetime})
	if !in.Policy.Trusts(in.Key.Namespace) {
		lifetime.Duration = min(lifetime.Duration, access.TenantTokenLife)
	}
	account := in.resolveCluster(Account{Cluster: spec.ClusterName, Namespace: string(spec.Namespace), Name: spec.Name})
	return TokenSpec{Account: account, Lifetime: lifetime, Audiences: spec.Audiences}
}

// resolveCluster returns the account with the cluster name to use: the name as written, such as an EKS ARN, or its DNS-safe form.
// The fleet may have both: `argocd cluster add` registers the first, and `kubeferry bootstrap` the second.
func (in Input) resolveCluster(exact Account) Account {
	safe := exact
	safe.Cluster = kubeconfig.DNSSafe(exact.Cluster)
	_, hasExact := in.Clusters[exact.Cluster]
	_, hasSafe := in.Clusters[safe.Cluster]
	switch token := in.Record.Token; {
	case !hasSafe:
		return exact
	case token != nil && token.Cluster == exact.Cluster:
		return exact // An import stays with the cluster of its token, even while that is missing from the fleet.
	case !hasExact, token != nil && token.Cluster == safe.Cluster:
		return safe
	case in.checkAccess(exact) != nil && in.checkAccess(safe) == nil:
		return safe // The fleet has both names, and only this one has a grant for the import.
	}
	return exact
}

// checkAccess returns nil if the account's cluster is in the fleet, and the import's namespace may have the account's tokens.
func (in Input) checkAccess(account Account) error {
	secret, known := in.Clusters[account.Cluster]
	if !known {
		return UnknownCluster(account.Cluster)
	}
	return in.Policy.MayImport(in.Key.Namespace, account.Cluster, cmp.Or(secret, &corev1.Secret{}).Annotations, account.Key())
}

// isForbidden is true only if the cluster is in the fleet, its grants are valid, and none of them allows the account.
func (in Input) isForbidden(account Account) bool {
	return refusal.Is(in.checkAccess(account), v1alpha1.ReasonNotAllowed)
}
