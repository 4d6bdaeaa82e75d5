package saimport

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/satoken"
)

// maxStoredRevocations limits the requests that a user can cause by editing the annotation.
const maxStoredRevocations = 64

// Account is a ServiceAccount in a cluster of the fleet.
type Account struct {
	Cluster   string `json:"cluster"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Key returns the ServiceAccount's namespace and name.
func (a Account) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: a.Namespace, Name: a.Name}
}

func (a Account) String() string {
	return fmt.Sprintf("ServiceAccount %s of cluster %s", a.Key(), a.Cluster)
}

// TokenSpec says which token to request.
type TokenSpec struct {
	Account
	Lifetime  metav1.Duration `json:"lifetime"`
	Audiences []string        `json:"audiences,omitempty"`
}

// IssuedToken is a token, with what was requested and which cluster issued it.
type IssuedToken struct {
	TokenSpec
	satoken.Token
	Identity cluster.Identity `json:"identity"`
	// GrantedIn is the namespace of the cluster Secret whose grant allowed the token. It is empty if no grant was needed, or if that is not known.
	GrantedIn string `json:"grantedIn,omitempty"`
	// OlderTokensExpire is set if a token that this one replaced outlives it, as after the lifetime was shortened. It is when the
	// last such token expires.
	OlderTokensExpire time.Time `json:"earlier,omitzero"`
}

// BelongsTo reports whether t is a token of the account, and its cluster has not been recreated since. t may be nil.
func (t *IssuedToken) BelongsTo(account Account, identity cluster.Identity) bool {
	return t != nil && t.Account == account && t.Identity.SameCluster(identity) && satoken.IsFor(t.Value, account.Key())
}

// Revocation is an account whose tokens the import no longer uses, and which are not revoked yet.
type Revocation struct {
	Account
	// Until is when the last of those tokens expires.
	Until time.Time `json:"until"`
}

// Record has an import's current token, and the accounts whose tokens are yet to be revoked. It is stored as JSON on the import's
// Secret, in v1alpha1.AnnotationImport. Every later release must be able to read it.
type Record struct {
	// Token is nil in a Secret that is kept only until its revocations are done.
	Token              *IssuedToken `json:"token,omitempty"`
	PendingRevocations []Revocation `json:"revoke,omitempty"`
}

// ReadRecord returns the record on an import's Secret. It is empty if the annotation is invalid.
func ReadRecord(secret *corev1.Secret) (r Record) {
	if json.Unmarshal([]byte(secret.Annotations[v1alpha1.AnnotationImport]), &r) != nil {
		return Record{}
	}
	if r.Token != nil {
		r.Token.Value = string(secret.Data[v1alpha1.ImportKeyToken])
	}
	r.PendingRevocations = r.PendingRevocations[:min(len(r.PendingRevocations), maxStoredRevocations)]
	return r
}

// IsEmpty reports whether there is no token, and nothing left to revoke.
func (r Record) IsEmpty() bool {
	return r.Token == nil && len(r.PendingRevocations) == 0
}

// Merge adds what the operator remembers to a record that was read from a Secret.
// A user who edits or deletes the Secret therefore cannot keep a token from being revoked.
func (r Record) Merge(remembered Record) Record {
	switch last := remembered.Token; {
	case last == nil || r.Token == nil || last.Account != r.Token.Account:
		// The Secret no longer has a token of the remembered account, so the remembered token is to be revoked.
		remembered = remembered.WithoutToken()
	case last.Value == r.Token.Value:
		// It is the same token. Trust the remembered expiry, and not the one that a user can edit.
		token := *r.Token
		token.Expires, token.OlderTokensExpire = last.Expires, last.OlderTokensExpire
		r.Token = &token
	}
	return r.withRevocations(remembered.PendingRevocations...)
}

// WithoutToken turns the token, if there is one, into a pending revocation.
func (r Record) WithoutToken() Record {
	if old := r.Token; old != nil {
		// withRevocations merges these two into one revocation, which lasts until the later of the two times.
		r = r.withRevocations(Revocation{old.Account, old.Expires}, Revocation{old.Account, old.OlderTokensExpire})
	}
	r.Token = nil
	return r
}

// WithToken replaces the token. Older tokens of the same account are left
// to expire and are not revoked, because pods take a while to see the new one.
func (r Record) WithToken(token IssuedToken) Record {
	r = r.WithoutToken()
	if i := r.indexOf(token.Account); i >= 0 {
		if until := r.PendingRevocations[i].Until; until.After(token.Expires) {
			token.OlderTokensExpire = until
		}
	}
	r = r.WithoutRevocation(token.Account)
	r.Token = &token
	return r
}

// WithoutRevocation removes an account's pending revocation.
func (r Record) WithoutRevocation(account Account) Record {
	r.PendingRevocations = slices.DeleteFunc(slices.Clone(r.PendingRevocations), func(p Revocation) bool { return p.Account == account })
	return r
}

// withRevocations keeps one revocation for each account, with the latest Until.
func (r Record) withRevocations(added ...Revocation) Record {
	r.PendingRevocations = slices.Clone(r.PendingRevocations)
	for _, revocation := range added {
		if i := r.indexOf(revocation.Account); i < 0 {
			r.PendingRevocations = append(r.PendingRevocations, revocation)
		} else if revocation.Until.After(r.PendingRevocations[i].Until) {
			r.PendingRevocations[i] = revocation
		}
	}
	return r
}

func (r Record) indexOf(account Account) int {
	return slices.IndexFunc(r.PendingRevocations, func(p Revocation) bool { return p.Account == account })
}
