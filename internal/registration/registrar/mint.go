package registrar

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/fleet"
	"kubeferry.dev/kubeferry/internal/kube/provision"
	"kubeferry.dev/kubeferry/internal/kube/token"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/model/satoken"
	"kubeferry.dev/kubeferry/internal/registration"
)

const (
	mintTimeout = time.Minute
	// maxReply bounds what a tenant's server can make the operator read.
	maxReply = 4 << 20
	// rightsWait is how long a new binding may take to reach every API server.
	rightsWait = 5 * time.Second
)

// order is all that a token is minted from.
type order struct {
	cluster cluster.Cluster
	terms   cluster.TokenSpec
	holder  string
	// replaces is the token that is not good enough, if any.
	replaces string
}

// mint works on one order, on a goroutine of its own, until it succeeds or is cancelled.
type mint struct {
	order  order
	cancel context.CancelFunc
	// wanted is set by each plan that asks for it. The first that does not cancels it.
	wanted bool

	token *cluster.Token
	err   error
}

// minter holds the mints, by source and by the cluster Secret that they are for.
type minter struct {
	mu      sync.Mutex
	mints   map[types.NamespacedName]map[types.NamespacedName]*mint
	running sync.WaitGroup
}

// tokenFor returns the token to write in mode ServiceAccount, and never waits for
// a cluster. It may return a token that is good for now along with the reason why there is no better.
func (r *Registrar) tokenFor(ctx context.Context, d registration.Decision, terms cluster.TokenSpec) (*cluster.Token, error) {
	c, held := d.Candidate, d.Held()
	if held != nil && held.Equal(terms) && !held.Due(r.hub.Clock.Now()) && !r.rejected(d.Existing, held.Value) {
		return held, nil
	}
	if r.hub.Writer.DryRun {
		return &cluster.Token{TokenSpec: terms, Token: satoken.Token{Value: "not-minted-in-a-dry-run"}}, nil
	}
	o := order{cluster: c.Cluster, terms: terms, holder: fmt.Sprintf("%s/%s/%s", r.hub.Installation, c.Synchronizer.Namespace, c.Cluster.Name)}
	if held != nil {
		o.replaces = held.Value
	}

	r.minter.mu.Lock()
	defer r.minter.mu.Unlock()
	m := r.minter.mints[c.Source][c.Output()]
	if m == nil || !m.serves(o) {
		m = r.startMint(ctx, c, o, m)
	}
	m.wanted = true
	switch {
	case m.token != nil && m.token.Value == o.replaces && r.rejected(d.Existing, o.replaces):
		// A lasting token is the same again once its rights are back. It has been tried, so the verdict on it is out of date.
		r.hub.Fleet.Reprobe(d.Existing.Key())
		m.wanted = false
		return m.token, nil
	case m.token != nil:
		return m.token, nil
	case m.err != nil && held != nil && !held.Expires.IsZero() && held.Expires.Before(r.hub.Clock.Now()):
		return held, refusal.New(v1alpha1.ReasonCredentialsExpired, "Secret %s: the token for cluster %s has expired, and there is no new one: %v", c.Source, c.Cluster.Name, m.err)
	case m.err != nil:
		return held, fmt.Errorf("Secret %s: no token for cluster %s: %w", c.Source, c.Cluster.Name, m.err)
	case held != nil:
		return held, nil
	}
	return nil, refusal.New(v1alpha1.ReasonPending, "Secret %s: a token is being minted in cluster %s", c.Source, c.Cluster.Name)
}

// serves reports whether the mint's result will do for an order. A source that rotates does not spoil a finished one.
func (m *mint) serves(o order) bool {
	mine := m.order
	if m.token != nil {
		mine.cluster.Credential = o.cluster.Credential
	}
	return reflect.DeepEqual(mine, o)
}

// rejected reports whether the last probe found this very token unknown, or without rights.
func (r *Registrar) rejected(output *registration.Existing, value string) bool {
	member, ok := r.hub.Fleet.BySecret(output.Key())
	return ok && member.Rejected && member.Credential.Token == value
}

// startMint replaces last, whose failure stands until there is a new result. The caller holds the minter's lock.
func (r *Registrar) startMint(ctx context.Context, c *registration.Candidate, o order, last *mint) *mint {
	ctx, cancel := context.WithCancel(ctx)
	m := &mint{order: o, cancel: cancel}
	if last != nil {
		last.cancel()
		m.err = last.err
	}
	if r.minter.mints[c.Source] == nil {
		r.minter.mints[c.Source] = map[types.NamespacedName]*mint{}
	}
	r.minter.mints[c.Source][c.Output()] = m

	r.minter.running.Go(func() {
		for pause := time.Second; ; pause = min(2*pause, time.Minute) {
			minted, err := r.mint(ctx, o)
			if ctx.Err() != nil {
				return
			}
			r.minter.mu.Lock()
			m.token, m.err = minted, err
			r.minter.mu.Unlock()
			r.replan(registration.SourceClaim(c.Source))
			if err == nil {
				return
			}
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
		}
	})
	return m
}

// mint makes the account with the source's credential, and returns a token that has been seen to work.
func (r *Registrar) mint(ctx context.Context, o order) (*cluster.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, mintTimeout)
	defer cancel()
	conn, err := fleet.Dial(o.cluster)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	conn.LimitReplies(maxReply)
	health := conn.Probe(ctx, o.terms.Namespaces)
	if health.Err != nil {
		return nil, refusal.New(v1alpha1.ReasonUnreachable, "with the source's credential, %v", health.Err)
	}
	remote, err := conn.Client()
	if err != nil {
		return nil, err
	}

	grant := provision.Grant{Account: o.terms.Account(), ClusterRole: o.terms.ClusterRole, Namespaces: o.terms.Namespaces, Holder: o.holder}
	if err := grant.Ensure(ctx, remote); err != nil {
		return nil, err
	}
	minted := &cluster.Token{TokenSpec: o.terms, ClusterUID: health.UID}
	if o.terms.Lifetime.Duration == 0 {
		minted.Token, err = token.LongLived(ctx, remote, grant.Account)
	} else {
		minted.Token, err = token.Mint(ctx, remote, token.Request{Account: grant.Account, Lifetime: o.terms.Lifetime.Duration}, r.hub.Clock.Now())
	}
	if err == nil {
		err = try(ctx, o, minted.Value)
	}
	if errors.Is(err, fleet.ErrUnauthorized) && o.terms.Lifetime.Duration == 0 {
		// The cluster's signing key has changed. The next attempt gets a new token.
		err = errors.Join(err, token.DeleteLongLived(ctx, remote, grant.Account))
	}
	if err != nil {
		return nil, err
	}
	return minted, nil
}

// try keeps a token that cannot work from being written, rejected and minted again without end.
func try(ctx context.Context, o order, value string) error {
	if !satoken.IsFor(value, o.terms.Account()) {
		return fmt.Errorf("the server's token is not one of ServiceAccount %s; use mode Copy for this cluster", o.terms.Account())
	}
	o.cluster.Credential = cluster.Credential{Token: value}
	conn, err := fleet.Dial(o.cluster)
	if err != nil {
		return err
	}
	defer conn.Close()
	var health fleet.Health
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, rightsWait, true, func(context.Context) (bool, error) {
		health = conn.Probe(ctx, o.terms.Namespaces)
		return !health.Rejected, nil
	})
	if health.Err != nil {
		return fmt.Errorf("the new token does not work; check that ClusterRole %s exists, and that no proxy turns service accounts away: %w", o.terms.ClusterRole, health.Err)
	}
	return nil
}

// dropUnwanted cancels the mints of a group's sources that its plan did not ask for.
func (m *minter) dropUnwanted(g *group) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for claim := range g.claims {
		source, ok := claim.Source()
		if !ok {
			continue
		}
		for output, mint := range m.mints[source] {
			if !mint.wanted {
				mint.cancel()
				delete(m.mints[source], output)
			}
			mint.wanted = false
		}
		if len(m.mints[source]) == 0 {
			delete(m.mints, source)
		}
	}
}
