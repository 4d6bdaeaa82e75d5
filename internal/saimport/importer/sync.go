package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/fleet"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/satoken"
)

// busyPause is the wait for a turn with a cluster.
const busyPause = 50 * time.Millisecond

// pass is one look at one import.
type pass struct {
	*Importer
	state
	key   types.NamespacedName
	owner ownership.Owner
	// secret is what has the name of the import's Secret, and ours says that it is the import's.
	secret *corev1.Secret
	ours   bool
	// data is what the Secret is to hold.
	data map[string][]byte
	next work.Next
}

func (i *Importer) sync(ctx context.Context, key types.NamespacedName) work.Next {
	p := i.begin(key)
	if p == nil {
		return work.Next{}
	}
	err := i.hub.Secrets.Complete(key.Namespace)
	if err == nil {
		err = p.run(ctx)
	}
	switch {
	case errors.Is(err, errBusy):
		p.next.At = i.hub.Clock.Now().Add(busyPause)
	case errors.Is(err, change.ErrStale), refusal.Is(err, v1alpha1.ReasonFailed), refusal.Is(err, v1alpha1.ReasonSourceGone):
		p.next.Retry = true
	}
	p.end(err)
	return p.next
}

func (i *Importer) begin(key types.NamespacedName) *pass {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.imports[key] == nil || !i.hub.Watches(key.Namespace) {
		delete(i.imports, key)
		return nil
	}
	p := &pass{Importer: i, state: *i.imports[key], key: key, owner: ownership.Owner{Kind: v1alpha1.KindServiceAccountImport, Namespace: key.Namespace, Name: key.Name}}
	remembered := p.record
	p.record = record{}
	if p.secret = i.hub.Secret(types.NamespacedName{Namespace: key.Namespace, Name: v1alpha1.ImportSecretName(key.Name)}); p.secret != nil {
		mark, marked := i.hub.Installation.Owns(p.secret, v1alpha1.OutputToken)
		if p.ours = marked && mark.Owner == p.owner; p.ours {
			p.record, p.data = recordOf(p.secret), ownData(p.secret, mark)
		}
	}
	// A token that has been handed out is still to be revoked one day, whatever its holder has done to the Secret.
	remembered.Debts = slices.Clone(remembered.Debts)
	if last, held := remembered.Token, p.record.Token; last != nil && held != nil && last.account == held.account && last.Value == held.Value {
		held.Expires, held.Earlier = last.Expires, last.Earlier
	} else if last == nil || held == nil || last.account != held.account {
		remembered.dropToken()
	}
	for _, d := range remembered.Debts {
		p.record.owe(d)
	}
	return p
}

func ownData(secret *corev1.Secret, mark ownership.Mark) map[string][]byte {
	data := map[string][]byte{}
	for _, key := range mark.Keys {
		if value, ok := secret.Data[key]; ok {
			data[key] = value
		}
	}
	return data
}

func (p *pass) end(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.imports[p.key]
	s.record, s.tried, s.unpaid = p.record, p.tried, p.unpaid
	if s.resource == nil && p.record.Token == nil && len(p.record.Debts) == 0 && err == nil {
		delete(p.imports, p.key)
	}
	// Waiting for a connection is no news for an import that has its token, as after every restart.
	if errors.Is(err, errBusy) || errors.Is(err, change.ErrStale) || refusal.Is(err, v1alpha1.ReasonPending) && p.record.Token != nil {
		return
	}
	s.reported, s.report = p.resource, Report{Err: err}
	if p.ours && p.secret != nil {
		// That of the token which pods have, and not of one that could not be stored.
		if stored := recordOf(p.secret).Token; stored != nil {
			s.report.Expires = stored.Expires
		}
	}
	p.changed(p.key)
}

func (p *pass) run(ctx context.Context) error {
	var refused error
	if p.resource == nil {
		if p.record.Token != nil || len(p.record.Debts) > 0 || p.ours {
			if err := p.hub.Guard.Verify(ctx, change.Absent(change.RuleRef(p.owner))); err != nil {
				return err
			}
		}
		p.record.dropToken()
	} else {
		refused = p.serve(ctx)
	}
	if p.record.Token == nil {
		p.data = nil
	}
	if len(p.record.Debts) > 0 {
		// Written first, so that a token is out of its Secret even while its cluster is away.
		// Whoever owns the namespace can make that write fail, so revoking does not depend on it.
		err := p.store(ctx)
		if p.pay(ctx); err != nil {
			return err
		}
	}
	return cmp.Or(p.store(ctx), refused)
}

// serve sees to it that the record has a good token, and returns why it has none, or no better.
func (p *pass) serve(ctx context.Context) error {
	if held := p.record.Token; held != nil && refusal.Is(p.allowed(held.account), v1alpha1.ReasonNotAllowed) {
		if err := p.confirmWithdrawal(ctx, held.Cluster); err != nil {
			return err
		}
		p.record.dropToken()
	}
	wanted := p.wanted()
	if err := p.allowed(wanted.account); err != nil {
		return err
	}
	if p.resource.Spec.Suspend {
		return refusal.New(v1alpha1.ReasonSuspended, "spec.suspend is set, so the token is not renewed; unset it to go on")
	}
	if p.displaced() {
		return refusal.New(v1alpha1.ReasonConflict, "Secret %s exists and is not this import's; delete it, or rename the import", client.ObjectKeyFromObject(p.secret))
	}
	if namespace := p.hub.Namespace(p.key.Namespace); namespace != nil && namespace.DeletionTimestamp != nil {
		return refusal.New(v1alpha1.ReasonNamespaceMissing, "namespace %s is being deleted, so no new token is made", p.key.Namespace)
	}
	cluster, err := p.cluster(wanted.Cluster)
	if err != nil {
		return err
	}

	err = p.renew(ctx, wanted, cluster)
	if held := p.record.Token; held != nil && held.account == wanted.account && held.Identity.SameCluster(identityOf(cluster)) && satoken.IsFor(held.Value, held.key()) {
		var unwritable error
		if p.data, unwritable = dataFor(p.key.Name, held, cluster.Connection); unwritable != nil {
			return unwritable
		}
	}
	return err
}

// displaced reports whether someone else's Secret has the name of the import's.
func (p *pass) displaced() bool { return p.secret != nil && !p.ours }

func (p *pass) renew(ctx context.Context, wanted terms, cluster fleet.Cluster) error {
	good, err := p.good(ctx, wanted, cluster)
	if err != nil {
		return err
	}
	if !good {
		fresh := &issued{terms: wanted, Identity: identityOf(cluster)}
		if !p.hub.Writer.DryRun {
			if fresh, err = p.mint(ctx, p.key, wanted, cluster); err != nil {
				return err
			}
		}
		p.record.replaceToken(fresh)
		p.tried = p.hub.Clock.Now()
	}
	p.next = p.next.And(work.Next{At: p.record.Token.RenewAt})
	if interval := p.hub.Fleet.ProbeInterval(); interval > 0 {
		p.next = p.next.And(work.Next{At: p.tried.Add(interval)})
	}
	return nil
}

// good reports whether the token that is held will do. It is tried as often as clusters are probed, since its account may have been made again.
func (p *pass) good(ctx context.Context, wanted terms, cluster fleet.Cluster) (bool, error) {
	held, now := p.record.Token, p.hub.Clock.Now()
	if held == nil || !held.equal(wanted) || held.Due(now) || !held.Identity.SameCluster(identityOf(cluster)) || !satoken.IsFor(held.Value, held.key()) {
		return false, nil
	}
	if interval := p.hub.Fleet.ProbeInterval(); interval == 0 || now.Before(p.tried.Add(interval)) {
		return true, nil
	}
	var dead bool
	err := p.call(ctx, cluster, func(ctx context.Context, _ client.Client) error {
		if dead = refused(ctx, held, cluster); !dead {
			p.tried = now
		}
		return nil
	})
	return !dead, err
}

// store makes the Secret say what the pass has come to.
func (p *pass) store(ctx context.Context) error {
	place := p.hub.SecretStore()
	switch empty := p.record.Token == nil; {
	case empty && !p.ours, p.displaced():
		return nil
	case empty && len(p.record.Debts) == 0:
		p.ours = false
		_, err := p.hub.Writer.Apply(ctx, place, p.hub.Writer.Planner(place).Delete(p.secret, change.Cause{Reason: "its import has no token"}))
		return err
	}
	secret, err := newSecret(p.key, p.record)
	if err != nil {
		return fmt.Errorf("encode the record: %w", err)
	}
	secret.Data = p.data
	want := change.Output{Object: secret, Type: v1alpha1.OutputToken, Owner: p.owner, Source: p.key}
	var existing client.Object
	if p.ours {
		existing = p.secret
	}
	if _, err := p.hub.Writer.Put(ctx, place, want, existing); err != nil || p.hub.Writer.DryRun {
		return err
	}
	if p.secret = p.hub.Secret(client.ObjectKeyFromObject(secret)); p.secret == nil {
		return change.ErrStale
	}
	p.ours = true
	return nil
}
