package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/saimport"
)

// busyDelay is how long an import waits when its cluster already has the most requests allowed.
const busyDelay = 50 * time.Millisecond

// reconciliation is one run of reconcile for one import.
type reconciliation struct {
	*Importer
	saimport.Input
	owner ownership.Owner
	// secret is the import's own Secret, or nil, and data is what it should hold.
	secret *corev1.Secret
	data   map[string][]byte
	// These three come from the import's state, and outlast the reconciliation.
	verifiedAt time.Time
	seenSecret types.UID
	warned     map[saimport.Account]time.Time

	next work.Next
}

func (i *Importer) reconcile(ctx context.Context, key types.NamespacedName) work.Next {
	r := i.gather(key)
	if r == nil {
		return work.Next{}
	}
	err := i.hub.Secrets.Complete(key.Namespace)
	if err == nil {
		err = r.write(ctx, saimport.Decide(r.Input))
	}
	r.report(err)
	switch {
	case errors.Is(err, errBusy):
		r.next.At = i.hub.Clock.Now().Add(busyDelay)
	case errors.Is(err, change.ErrStale), refusal.Is(err, v1alpha1.ReasonFailed), refusal.Is(err, v1alpha1.ReasonSourceGone):
		r.next.Retry = true
	}
	return r.next.And(work.Next{At: refusal.RetryAt(err)})
}

// gather reads an import's inputs from memory. It returns nil if there is nothing to reconcile.
func (i *Importer) gather(key types.NamespacedName) *reconciliation {
	i.mu.Lock()
	s := i.imports[key]
	if s == nil || !i.hub.Watches(key.Namespace) {
		delete(i.imports, key)
		i.mu.Unlock()
		return nil
	}
	remembered := *s
	i.mu.Unlock()

	r := &reconciliation{
		Importer: i, verifiedAt: remembered.verifiedAt, seenSecret: remembered.seenSecret, warned: remembered.warned,
		Input: saimport.Input{Key: key, Import: remembered.resource, Policy: i.hub.Policy, Clusters: map[string]*corev1.Secret{}},
		owner: ownership.Owner{Kind: v1alpha1.KindServiceAccountImport, Namespace: key.Namespace, Name: key.Name},
	}
	if secret := i.hub.Secret(types.NamespacedName{Namespace: key.Namespace, Name: v1alpha1.ImportSecretName(key.Name)}); secret != nil {
		mark, ours := i.hub.Installation.Owns(secret, v1alpha1.OutputToken)
		if !ours && r.Import != nil {
			// The Secret may be this import's, and have lost some of the labels and annotations that say so.
			mark, ours = i.hub.Installation.Reclaims(secret, r.owner, v1alpha1.OutputToken)
		}
		r.SecretTaken = !ours || mark.Owner != r.owner
		if !r.SecretTaken {
			r.secret, r.Record, r.data = secret, saimport.ReadRecord(secret), maps.Clone(secret.Data)
			// Keep only the keys that kubeferry wrote.
			maps.DeleteFunc(r.data, func(key string, _ []byte) bool { return !slices.Contains(mark.Keys, key) })
		}
	}
	r.Record = r.Record.Merge(remembered.record)
	for _, name := range saimport.ClusterNames(r.Import, r.Record) {
		if member, known := i.hub.Fleet.Get(name); known {
			r.Clusters[name] = member.Secret
			if member.Secret == nil {
				// This is the hub, which needs no cluster Secret but may have one, with the import's grant on it.
				// If that Secret could not be read, the grant only seems to be missing, and the token must not be revoked.
				r.ClustersErr = cmp.Or(i.hub.Secrets.Complete(r.Policy.Namespace), i.hub.Secrets.Complete(r.Policy.ArgoCDNamespace))
			}
		}
	}
	if token := r.Record.Token; token != nil {
		r.GrantedIn = cmp.Or(r.GrantNamespace(token.Account), remembered.grantedIn)
	}
	if namespace := i.hub.Namespace(key.Namespace); namespace != nil {
		r.NamespaceDeleting = namespace.DeletionTimestamp != nil
	}
	return r
}

// write carries out a decision. It returns why the import has no token, or why its token is not renewed.
func (r *reconciliation) write(ctx context.Context, d saimport.Decision) error {
	if keep, waiting := r.awaitRestore(d); waiting {
		r.next.At = keep.Mark.DeleteAfter
		return cmp.Or(r.hub.Apply(ctx, keep), d.Refusal)
	}
	if d.Revoke != nil && (r.secret != nil || !r.Record.IsEmpty()) {
		// The decision was made from caches. Confirm it with the API server before revoking.
		if err := r.hub.Guard.Verify(ctx, d.Revoke.Evidence...); err != nil {
			return err
		}
		// The record, which is stored on the import's Secret, now lists the token among its PendingRevocations.
		r.Record = r.Record.WithoutToken()
	}
	problem := d.Refusal
	if d.Want != nil {
		problem = r.ensureToken(ctx, *d.Want)
	}
	if len(r.Record.PendingRevocations) > 0 {
		// Write the Secret first, so that it loses its token even while the cluster is unreachable.
		// Revoke even if that write fails, because the namespace's owner can make it fail.
		err := r.writeSecret(ctx)
		r.revokeDue(ctx)
		if err != nil {
			return err
		}
	}
	return cmp.Or(r.writeSecret(ctx), problem)
}

// awaitRestore protects a token while the hub is restored from a backup. The import's Secret may come back before the import or its
// grant does, which looks like a reason to revoke the token. In that case awaitRestore returns true, and a change that keeps the
// Secret until its Mark.DeleteAfter. It never waits for a Secret that the operator has seen together with both.
func (r *reconciliation) awaitRestore(d saimport.Decision) (change.Change, bool) {
	if r.secret == nil || r.Record.Token == nil || r.secret.UID == r.seenSecret {
		return change.Change{}, false
	}
	if d.Revoke == nil {
		r.seenSecret = r.secret.UID // Nothing is missing now, so whatever goes missing later was deleted.
		return change.Change{}, false
	}
	return r.hub.Planner().AwaitRestore(r.secret, r.secret.CreationTimestamp.Time, *d.Revoke)
}

// writeSecret makes the import's Secret match the record, and deletes it once the record is empty.
func (r *reconciliation) writeSecret(ctx context.Context) error {
	switch {
	case r.SecretTaken, r.secret == nil && r.Record.Token == nil:
		return nil
	case r.Record.IsEmpty():
		if _, hasAllMarkers := ownership.Read(r.secret); !hasAllMarkers {
			return nil // The record may be empty only because someone removed the annotations. Pods may still use the token.
		}
		deletion := r.hub.Planner().Delete(r.secret, change.Cause{Reason: "its import has no token"})
		r.secret = nil
		return r.hub.Apply(ctx, deletion)
	}
	secret, err := saimport.NewSecret(r.Key, r.Record, r.data)
	if err != nil {
		return fmt.Errorf("encode the record: %w", err)
	}
	var existing change.Object
	if r.secret != nil {
		existing = r.secret
	}
	want := change.Output{Object: secret, Type: v1alpha1.OutputToken, Owner: r.owner, Source: r.Key}
	if r.Import != nil {
		want.Revision = fmt.Sprint(r.Import.UID, "/", r.Import.Generation)
	}
	if _, err := r.hub.Writer.Put(ctx, r.hub.SecretStore(), want, existing); err != nil || r.hub.Writer.DryRun {
		return err
	}
	r.secret = r.hub.Secret(client.ObjectKeyFromObject(secret))
	if r.secret == nil {
		return change.ErrStale
	}
	return nil
}

// report remembers the outcome, and passes it on to the import's status.
func (r *reconciliation) report(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.imports[r.Key]
	s.record, s.verifiedAt, s.grantedIn, s.seenSecret = r.Record, r.verifiedAt, r.GrantedIn, r.seenSecret
	if s.resource == nil && r.Record.IsEmpty() && err == nil {
		delete(r.imports, r.Key)
	}
	// Keep the last report during errors that pass by themselves, such as the wait for a connection after a restart.
	reconnecting := refusal.Is(err, v1alpha1.ReasonPending) && r.Record.Token != nil
	if reconnecting || errors.Is(err, errBusy) || errors.Is(err, change.ErrStale) {
		return
	}
	s.reported, s.report = r.Import, Report{Err: err}
	if r.secret != nil {
		// Report the token that pods have, and not a new one that could not be stored.
		if stored := saimport.ReadRecord(r.secret).Token; stored != nil {
			s.report.Expires = stored.Expires
		}
	}
	r.changed(r.Key)
}
