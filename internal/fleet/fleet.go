// Package fleet is the one owner of connections to registered clusters.
//
// It follows the cluster Secrets, probes each cluster on its own goroutine, and
// tells who it is and whether it answers. Callers never wait for a cluster: they
// get a connection or the reason why there is none, and hear of every change.
package fleet

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// Options configure a Fleet.
type Options struct {
	Installation ownership.Installation
	// Namespace and ArgoCDNamespace hold the fleet's cluster Secrets. The first wins on equal names.
	Namespace, ArgoCDNamespace string
	// ProbeInterval is the time between probes. With zero, a cluster is dialled only when Demand asks.
	ProbeInterval time.Duration
	// WatchSilence is how long a watch may say nothing before it is replaced. Zero is the default.
	WatchSilence time.Duration
	// Hub is the connection to the local cluster, and HubUID its identity, if known.
	Hub    *Connection
	HubUID types.UID
}

// Cluster is what is known of one cluster at one moment.
type Cluster struct {
	Name string
	// Secret is the cluster Secret. It is nil for an in-cluster that has none.
	Secret *corev1.Secret
	Server string
	// Connection is nil unless the cluster has accepted the credential. It is
	// replaced when the cluster's address, CA or identity changes.
	Connection *Connection
	Health
}

// Fleet is safe for concurrent use.
type Fleet struct {
	opts     Options
	secrets  *mirror.Mirror
	onChange []func(secret types.NamespacedName, name string)
	running  sync.WaitGroup

	mu      sync.RWMutex
	members map[types.NamespacedName]*member
	byName  map[string][]*member
	vouched map[types.NamespacedName]types.UID
	// launch starts a member's prober. It is nil unless Run is running.
	launch func(*member)
}

// New returns the Fleet of the cluster Secrets in secrets, which must not be running yet.
func New(secrets *mirror.Mirror, opts Options) *Fleet {
	f := &Fleet{
		opts: opts, secrets: secrets,
		members: map[types.NamespacedName]*member{}, byName: map[string][]*member{}, vouched: map[types.NamespacedName]types.UID{},
	}
	secrets.OnChange(func(before, after client.Object) {
		if before != nil && argocd.IsCluster(before) || after != nil && argocd.IsCluster(after) {
			f.refresh(client.ObjectKeyFromObject(mirror.Either(before, after)))
		}
	})
	return f
}

// OnChange calls notify when a cluster comes, goes or changes. It must be set before anything runs.
func (f *Fleet) OnChange(notify func(secret types.NamespacedName, name string)) {
	f.onChange = append(f.onChange, notify)
}

// Start probes the clusters until ctx ends, and then closes every connection.
func (f *Fleet) Start(ctx context.Context) error {
	f.mu.Lock()
	f.launch = func(m *member) {
		ctx, cancel := context.WithCancel(ctx)
		m.stop = cancel
		f.running.Go(func() { m.run(ctx) })
	}
	for _, m := range f.members {
		f.launch(m)
	}
	f.mu.Unlock()

	<-ctx.Done()
	f.mu.Lock()
	f.launch = nil
	f.mu.Unlock()
	f.running.Wait()
	return nil
}

// MarkVerified says that a cluster Secret really is this installation's registration.
// Its markers alone cannot say so where others may write Secrets: outside the
// fleet's namespaces, and in an Argo CD project.
func (f *Fleet) MarkVerified(secret client.Object) {
	key := client.ObjectKeyFromObject(secret)
	f.mu.Lock()
	known := f.vouched[key] == secret.GetUID()
	f.vouched[key] = secret.GetUID()
	_, followed := f.members[key]
	f.mu.Unlock()
	if !known && !followed {
		f.refresh(key)
	}
}

// Get returns the cluster of that name.
func (f *Fleet) Get(name string) (Cluster, bool) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	m := f.named(name)
	switch {
	case name == v1alpha1.InCluster:
		hub := Cluster{Name: name, Server: f.opts.Hub.Server, Connection: f.opts.Hub, Health: Health{Probed: true, UID: f.opts.HubUID}}
		if m != nil && m.local {
			hub.Secret = m.snapshot().Secret
		}
		return hub, true
	case m == nil:
		return Cluster{}, false
	}
	return m.snapshot(), true
}

// Names returns the names of all clusters, in-cluster among them, sorted.
func (f *Fleet) Names() []string {
	f.mu.RLock()
	defer f.mu.RUnlock()
	names := slices.AppendSeq([]string{v1alpha1.InCluster}, maps.Keys(f.byName))
	slices.Sort(names)
	return slices.Compact(names)
}

// BySecret returns the cluster of a cluster Secret. It also knows registrations outside the fleet's namespaces.
func (f *Fleet) BySecret(key types.NamespacedName) (Cluster, bool) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	m, ok := f.members[key]
	if !ok {
		return Cluster{}, false
	}
	return m.snapshot(), true
}

// Demand has a cluster dialled although probes are off.
func (f *Fleet) Demand(name string) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if m := f.named(name); m != nil && !m.demanded.Swap(true) && f.opts.ProbeInterval == 0 {
		m.poke()
	}
}

// Recheck has a cluster probed soon, because a caller saw it fail.
func (f *Fleet) Recheck(name string) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if m := f.named(name); m != nil && m.snapshot().Err == nil {
		m.poke()
	}
}

// named returns the member that has a name. The caller holds the lock.
func (f *Fleet) named(name string) *member {
	claims := f.byName[name]
	if len(claims) == 0 {
		return nil
	}
	return slices.MinFunc(claims, func(a, b *member) int { return f.opts.precedence(a.snapshot().Secret, b.snapshot().Secret) })
}

// refresh brings the member for one Secret in line with the mirror.
func (f *Fleet) refresh(key types.NamespacedName) {
	f.mu.Lock()
	secret, _ := f.secrets.Get(key).(*corev1.Secret)
	if secret == nil {
		delete(f.vouched, key)
	}
	var names []string
	m := f.members[key]
	followed := secret != nil && f.opts.Follows(secret, f.vouched[key] == secret.UID)
	if m != nil && (!followed || !m.update(secret)) {
		f.remove(m)
		names = append(names, m.name)
		m = nil
	}
	if followed {
		if m == nil {
			m = f.add(secret)
		}
		names = append(names, m.name)
	}
	f.mu.Unlock()

	for _, name := range slices.Compact(names) {
		f.announce(key, name)
	}
}

func (f *Fleet) add(secret *corev1.Secret) *member {
	m := newMember(f, secret)
	f.members[m.key] = m
	if f.opts.holds(secret.Namespace) {
		f.byName[m.name] = append(f.byName[m.name], m)
	}
	if f.launch != nil {
		f.launch(m)
	}
	return m
}

func (f *Fleet) remove(m *member) {
	delete(f.members, m.key)
	f.byName[m.name] = slices.DeleteFunc(f.byName[m.name], func(other *member) bool { return other == m })
	if len(f.byName[m.name]) == 0 {
		delete(f.byName, m.name)
	}
	if m.stop != nil {
		m.stop()
	}
}

func (f *Fleet) announce(key types.NamespacedName, name string) {
	for _, notify := range f.onChange {
		notify(key, name)
	}
}

// ProbeInterval is zero if clusters are dialled only when asked for.
func (f *Fleet) ProbeInterval() time.Duration {
	return f.opts.ProbeInterval
}

// Verified reports whether MarkVerified was called for this very Secret.
func (f *Fleet) Verified(secret client.Object) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.vouched[client.ObjectKeyFromObject(secret)] == secret.GetUID()
}

// Reprobe forgets that a cluster Secret's credential was rejected, and has it probed soon.
func (f *Fleet) Reprobe(key types.NamespacedName) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if m, ok := f.members[key]; ok {
		m.mu.Lock()
		m.state.Rejected = false
		m.mu.Unlock()
		m.poke()
	}
}

// All returns the cluster of every cluster Secret that is followed, in no order.
func (f *Fleet) All() []Cluster {
	f.mu.RLock()
	defer f.mu.RUnlock()
	all := make([]Cluster, 0, len(f.members))
	for _, m := range f.members {
		all = append(all, m.snapshot())
	}
	return all
}
