package fleet

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
)

const (
	// minProbeGap keeps callers that see failures from turning probes into a flood.
	minProbeGap = 500 * time.Millisecond
	// maxBackoff is the longest wait between probes of a failing cluster.
	maxBackoff = time.Minute
)

// member is one cluster Secret with one name and one endpoint. A change to either makes a new member.
type member struct {
	fleet *Fleet
	key   types.NamespacedName
	name  string
	// local marks Argo CD's address for its own cluster, which is the hub.
	local bool
	// invalid is why the Secret cannot be used at all.
	invalid error

	stop     context.CancelFunc
	wake     chan struct{}
	demanded atomic.Bool

	mu      sync.Mutex
	decoded argocd.Cluster
	state   Cluster
	dialled *Connection
}

func newMember(f *Fleet, secret *corev1.Secret) *member {
	decoded, err := argocd.Decode(secret)
	m := &member{
		fleet: f, key: client.ObjectKeyFromObject(secret), name: nameOf(decoded, secret), local: kubeconfig.IsInCluster(decoded.Server),
		invalid: err, wake: make(chan struct{}, 1), decoded: decoded,
	}
	m.state = Cluster{Name: m.name, Secret: secret, Server: decoded.Server}
	switch {
	case m.local:
		m.state.Connection, m.state.Health = f.opts.Hub, Health{Probed: true, UID: f.opts.HubUID}
	case err != nil:
		m.state.Health = Health{Probed: true, Err: fmt.Errorf("its cluster Secret is unusable: %w", err)}
	}
	return m
}

func nameOf(decoded argocd.Cluster, secret *corev1.Secret) string {
	return cmp.Or(decoded.Name, secret.Name)
}

// update takes in a new version of the Secret. It returns false if that takes a new member.
func (m *member) update(secret *corev1.Secret) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if secret == m.state.Secret {
		return true
	}
	decoded, err := argocd.Decode(secret)
	if err != nil || m.invalid != nil || nameOf(decoded, secret) != m.name || !sameEndpoint(decoded, m.decoded) {
		return false
	}
	if !sameLogin(decoded.Config, m.decoded.Config) {
		if m.dialled != nil {
			m.dialled.SetLogin(decoded.Config)
		}
		// A refusal of the old credential says nothing about the new one.
		m.state.Rejected = false
		m.poke()
	}
	m.decoded, m.state.Secret = decoded, secret
	return true
}

func (m *member) snapshot() Cluster {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

func (m *member) poke() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *member) run(ctx context.Context) {
	if m.local || m.invalid != nil {
		return
	}
	defer m.hangUp()
	interval := m.fleet.opts.ProbeInterval
	backoff := minProbeGap
	for ctx.Err() == nil {
		var due <-chan time.Time
		if interval > 0 || m.demanded.Load() {
			switch {
			case !m.check(ctx):
				backoff = min(2*backoff, cmp.Or(interval, maxBackoff), maxBackoff)
				due = time.After(wait.Jitter(backoff, 0.1))
			case interval > 0:
				backoff, due = minProbeGap, time.After(wait.Jitter(interval, 0.1))
			}
		}
		gap := time.After(minProbeGap)
		select {
		case <-ctx.Done():
		case <-due:
		case <-m.wake:
			select {
			case <-ctx.Done():
			case <-gap:
			}
		}
	}
}

// check probes the cluster, publishes the result, and reports whether all is well.
func (m *member) check(ctx context.Context) bool {
	health := Health{Probed: true}
	conn, asked, err := m.connection()
	if health.Err = err; err == nil {
		health = conn.Probe(ctx, asked.Namespaces)
	}
	if ctx.Err() != nil {
		return false
	}

	m.mu.Lock()
	before := m.state
	if !sameLogin(asked.Config, m.decoded.Config) {
		// The verdict is on a credential that has been replaced meanwhile.
		m.mu.Unlock()
		return false
	}
	if health.UID != "" && before.UID != "" && health.UID != before.UID {
		// Whatever was learnt through the old connection is about another cluster.
		conn.Close()
		m.dialled, m.state.Connection, m.state.Health = nil, nil, Health{UID: health.UID}
		m.mu.Unlock()
		m.fleet.announce(m.key, m.name)
		m.poke()
		return false
	}
	health.UID = cmp.Or(health.UID, before.UID)
	m.state.Health, m.state.Connection = health, nil
	if health.authenticated {
		m.state.Connection = conn
	}
	changed := m.state.Connection != before.Connection || !health.equal(before.Health)
	m.mu.Unlock()

	if changed {
		m.fleet.announce(m.key, m.name)
	}
	return health.Err == nil
}

func (m *member) connection() (*Connection, argocd.Cluster, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var err error
	if m.dialled == nil {
		m.dialled, err = dial(m.decoded, m.fleet.opts.WatchSilence)
	}
	return m.dialled, m.decoded, err
}

func (m *member) hangUp() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dialled != nil {
		m.dialled.Close()
	}
}
