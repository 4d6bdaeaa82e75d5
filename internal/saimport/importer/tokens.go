package importer

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/fleet"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/kube/provision"
	"kubeferry.dev/kubeferry/internal/kube/token"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/saimport"
)

// ensureToken puts a valid token into the record, and the files for it into r.data.
func (r *reconciliation) ensureToken(ctx context.Context, want saimport.TokenSpec) error {
	member, err := r.connect(want.Cluster)
	if err != nil {
		return err
	}
	conn, identity := member.Connection, member.Identity()
	renewErr := r.renew(ctx, member, saimport.IssuedToken{TokenSpec: want, Identity: identity, GrantedIn: r.GrantNamespace(want.Account)})
	// Rebuild the Secret's files even if the renewal failed, as long as the last token is for this account and cluster.
	if r.Record.Token.BelongsTo(want.Account, identity) {
		endpoint := clientcmdapi.Cluster{Server: conn.Address(), TLSServerName: conn.ServerName, CertificateAuthorityData: conn.CA, InsecureSkipTLSVerify: conn.Insecure}
		if r.data, err = saimport.SecretData(r.Key.Name, r.Record.Token, endpoint); err != nil {
			return err
		}
	}
	return renewErr
}

// renew requests the wanted token unless the current one will do, and schedules the next check.
func (r *reconciliation) renew(ctx context.Context, member fleet.Cluster, want saimport.IssuedToken) error {
	now := r.hub.Clock.Now()
	renewal := saimport.DecideRenewal(r.Record.Token, want.TokenSpec, want.Identity, r.verifyAt(), now)
	if renewal == saimport.Verify {
		if err := r.call(ctx, member, func(ctx context.Context, _ client.Client) error {
			if isRejected(ctx, member, r.Record.Token) {
				renewal = saimport.Request
			}
			return nil
		}); err != nil {
			return err
		}
	}
	if renewal == saimport.Request {
		if err := r.request(ctx, member, &want); err != nil {
			return err
		}
		r.Record, r.GrantedIn = r.Record.WithToken(want), want.GrantedIn
	}
	if renewal != saimport.Keep {
		r.verifiedAt = now
	}
	r.next = r.next.And(work.Next{At: r.Record.Token.RenewAt}).And(work.Next{At: r.verifyAt()})
	return nil
}

// verifyAt returns when to verify the token next, which is as often as clusters are probed. It is zero if probes are off.
func (r *reconciliation) verifyAt() time.Time {
	if interval := r.hub.Fleet.ProbeInterval(); interval > 0 {
		return r.verifiedAt.Add(interval)
	}
	return time.Time{}
}

// request gets a new token from the cluster, and stores its value and dates in t.
func (r *reconciliation) request(ctx context.Context, member fleet.Cluster, t *saimport.IssuedToken) error {
	if r.hub.Writer.DryRun {
		return nil
	}
	// The token is bound to an empty Secret in the account's namespace, so that deleting the Secret revokes it. The operator has no
	// right to read that Secret, and names it without a UID, which the server fills in.
	bound := saimport.BoundSecret(r.hub.Installation, r.Key, t.Account)
	bound.Labels = provision.ManagedLabels()
	request := token.Request{Account: t.Key(), Lifetime: t.Lifetime.Duration, Audiences: t.Audiences, BoundTo: bound}
	err := r.call(ctx, member, func(ctx context.Context, remote client.Client) (err error) {
		t.Token, err = token.Mint(ctx, remote, request, r.hub.Clock.Now())
		if kube.IsNotFound(err, "secrets") {
			if err := remote.Create(ctx, bound); client.IgnoreAlreadyExists(err) != nil {
				return fmt.Errorf("make the Secret that the token is bound to: %w", err)
			}
			t.Token, err = token.Mint(ctx, remote, request, r.hub.Clock.Now())
		}
		if err == nil && isRejected(ctx, member, t) {
			return errors.New("the server does not accept the token that it has just issued; register the cluster by an address that takes service account tokens")
		}
		return err
	})
	switch {
	case err == nil, errors.Is(err, errBusy):
		return err
	case apierrors.IsNotFound(err):
		return refusal.New(v1alpha1.ReasonSourceGone, "%s does not exist; create it, or correct the spec", t.Account)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("the credential of cluster %s lacks a right; run kubeferry bootstrap again with %s=%s as one more --allow: %w", t.Cluster, r.Key.Namespace, t.Key(), err)
	}
	return fmt.Errorf("no token for %s: %w", t.Account, err)
}

// isRejected reports whether the cluster answers a token with a 401. A token for other audiences cannot be tested.
func isRejected(ctx context.Context, member fleet.Cluster, t *saimport.IssuedToken) bool {
	return len(t.Audiences) == 0 && member.Connection.Refuses(ctx, t.Value)
}

// revokeDue carries out the revocations that are due. One that fails stays in the record until its tokens have expired.
func (r *reconciliation) revokeDue(ctx context.Context) {
	for _, revocation := range saimport.DueRevocations(r.Input) {
		err := r.revoke(ctx, revocation.Account)
		if err == nil || !revocation.Until.After(r.hub.Clock.Now()) {
			r.Record = r.Record.WithoutRevocation(revocation.Account)
			continue
		}
		r.next.Retry = true
		if !errors.Is(err, errBusy) && !refusal.Is(err, v1alpha1.ReasonPending) {
			r.warnNotRevoked(revocation, err)
		}
	}
}

// revoke deletes the Secret that the import's tokens for an account are bound to.
func (r *reconciliation) revoke(ctx context.Context, account saimport.Account) error {
	member, err := r.connect(account.Cluster)
	if err != nil || r.hub.Writer.DryRun {
		return err
	}
	return r.call(ctx, member, func(ctx context.Context, remote client.Client) error {
		return r.hub.Guard.Delete(ctx, remote, saimport.BoundSecret(r.hub.Installation, r.Key, account))
	})
}

// warnNotRevoked posts one Event for each revocation. The Event refers to the import, even if that has been deleted.
func (r *reconciliation) warnNotRevoked(revocation saimport.Revocation, cause error) {
	if r.warned[revocation.Account].Equal(revocation.Until) {
		return
	}
	r.warned[revocation.Account] = revocation.Until
	var resource metav1.Object = &metav1.ObjectMeta{Namespace: r.Key.Namespace, Name: r.Key.Name}
	if r.Import != nil {
		resource = r.Import
	}
	bound := client.ObjectKeyFromObject(saimport.BoundSecret(r.hub.Installation, r.Key, revocation.Account))
	r.hub.Events.Record(events.Event{
		To: events.Ref(v1alpha1.KindServiceAccountImport, resource), About: events.About("Secret", bound, revocation.Cluster),
		Warning: true, Reason: v1alpha1.ReasonNotRevoked,
		Message: fmt.Sprintf("the token of %s cannot be revoked yet, and that is tried until it expires; deleting Secret %s there does it by hand: %v", revocation.Account, bound, cause),
	})
}
