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
	// Clusters maps each of the ClusterNames that is in the fleet to its cluster Secret, whose
	// annotation holds the grants. The hub is in the fleet even without a Secret, and then maps to nil.
	Clusters map[string]*corev1.Secret
	// ClustersErr is set if the hub's cluster Secret may be missing only because it could not be read.
	ClustersErr error
	// GrantedIn is the last GrantNamespace that the token has had since the operator started. It overrides the recorded one.
	GrantedIn string
	// SecretTaken is true if someone else's Secret has the name of the import's.
	SecretTaken       bool
	NamespaceDeleting bool
}

// Decision says what should happen to an import's token.
type Decision struct {
	// Revoke is set if the current token must go, provided that the evidence still holds.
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
	if token := in.Record.Token; token != nil && in.isForbidden(token.Account) && in.neededGrant(token) {
		withdrawn := &change.Cause{Reason: "its grant was withdrawn"}
		if secret := in.Clusters[token.Cluster]; secret != nil {
			ref := change.OnHub(corev1.SchemeGroupVersion.WithKind("Secret"), types.NamespacedName{Namespace: secret.Namespace, Name: secret.Name})
			withdrawn.Evidence = []change.Evidence{change.Unchanged(ref, secret)}
		} else if in.ClustersErr != nil {
			return Decision{Refusal: in.ClustersErr}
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

// neededGrant reports whether a token was allowed by a grant that the operator would still see. If it was not, then
// a flag has changed, such as --trusted-namespaces or --argocd-namespace. The token is then left to expire.
func (in Input) neededGrant(token *IssuedToken) bool {
	namespace := cmp.Or(in.GrantedIn, token.GrantedIn)
	return namespace != "" && (namespace == in.Policy.Namespace || namespace == in.Policy.ArgoCDNamespace)
}

// GrantNamespace returns the namespace of the cluster Secret whose grant allows an account. It is empty if none does, or none is needed.
func (in Input) GrantNamespace(account Account) string {
	if in.Policy.Trusts(in.Key.Namespace) || in.checkAccess(account) != nil {
		return ""
	}
	return in.Clusters[account.Cluster].Namespace
}

// DueRevocations returns the pending revocations to carry out now. It leaves out the account that the import
// is about to get a new token for: only the Secret was lost, and running pods may keep using the old token.
func DueRevocations(in Input) []Revocation {
	if in.Import != nil && !in.Import.Spec.Suspend && !in.SecretTaken {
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
	Keep Renewal = iota
	// Verify asks the cluster whether it still accepts the token, since the account may have been recreated.
	Verify
	Request
)

// DecideRenewal compares the current token, which may be nil, with the wanted one. If verifyAt is zero, tokens are not verified.
func DecideRenewal(current *IssuedToken, want TokenSpec, identity cluster.Identity, verifyAt, now time.Time) Renewal {
	switch {
	case !current.BelongsTo(want.Account, identity), current.Due(now), current.Lifetime != want.Lifetime, !slices.Equal(current.Audiences, want.Audiences):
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
	for _, revocation := range record.WithoutToken().PendingRevocations {
		names = append(names, revocation.Cluster)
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

// resolveCluster chooses between a cluster's name as written, such as an EKS ARN, and its DNS-safe form. The
// fleet may have both: `argocd cluster add` registers the first, and `kubeferry bootstrap` the second.
func (in Input) resolveCluster(exact Account) Account {
	safe := exact
	safe.Cluster = kubeconfig.DNSSafe(exact.Cluster)
	_, hasExact := in.Clusters[exact.Cluster]
	_, hasSafe := in.Clusters[safe.Cluster]
	switch token := in.Record.Token; {
	case !hasSafe, token != nil && token.Cluster == exact.Cluster:
		// A token of the exact name stays with it, even while that cluster is missing from the fleet.
		return exact
	case !hasExact, token != nil && token.Cluster == safe.Cluster, in.checkAccess(exact) != nil && in.checkAccess(safe) == nil:
		return safe
	}
	return exact
}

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
