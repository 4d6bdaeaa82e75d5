// Package importer keeps the Secrets of ServiceAccountImports.
//
// Each token is bound to an empty Secret beside its account, the anchor, whose
// deletion revokes it. What is still to be revoked is recorded on the import's own
// Secret, which outlives the import until then. So no finalizer waits for a cluster.
package importer

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/fleet/hub"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/work"
)

const (
	workers = 32
	// perCluster is how many of them one cluster can hold up.
	perCluster = 4
)

// Importer is safe for concurrent use.
type Importer struct {
	hub     *hub.Hub
	queue   *work.Queue[types.NamespacedName]
	changed func(types.NamespacedName)

	mu      sync.Mutex
	imports map[types.NamespacedName]*state
	// calls counts the requests that are under way to each cluster.
	calls map[string]int
}

// state is what is remembered of one import, for as long as it or its Secret exists, or it has debts.
type state struct {
	// resource is nil once the import is deleted.
	resource *v1alpha1.ServiceAccountImport
	// record is the last one seen, which matters if the Secret goes with its namespace.
	record record
	// tried is when the token was last seen to work.
	tried time.Time
	// unpaid are the debts that have been warned of.
	unpaid []debt

	reported *v1alpha1.ServiceAccountImport
	report   Report
}

// Report is the state of one import.
type Report struct {
	// Err is why the token is missing, or not being renewed.
	Err error
	// Expires is zero unless the Secret holds a token.
	Expires time.Time
}

// New returns an Importer, and subscribes it to the hub's Secrets and fleet. changed is called whenever an import's Report may differ.
func New(h *hub.Hub, changed func(types.NamespacedName)) *Importer {
	i := &Importer{
		hub: h, changed: changed, queue: work.NewQueue[types.NamespacedName](h.Clock),
		imports: map[types.NamespacedName]*state{}, calls: map[string]int{},
	}
	h.Secrets.OnChange(i.secretChanged)
	h.Secrets.OnState(func() { i.wake(func(*state) bool { return true }) })
	h.Fleet.OnChange(func(_ types.NamespacedName, cluster string) { i.wake(func(s *state) bool { return s.uses(cluster) }) })
	return i
}

// Set declares an import, or a new version of one.
func (i *Importer) Set(resource *v1alpha1.ServiceAccountImport) {
	i.edit(client.ObjectKeyFromObject(resource), func(s *state) { s.resource = resource })
}

// Remove takes an import away.
func (i *Importer) Remove(resource *v1alpha1.ServiceAccountImport) {
	i.edit(client.ObjectKeyFromObject(resource), func(s *state) { s.resource = nil })
}

// Start works until ctx ends. Every import must have been Set, and the mirrors must have settled.
func (i *Importer) Start(ctx context.Context) error {
	i.queue.Run(ctx, workers, i.sync)
	return nil
}

// Report returns false until this generation of the import has been looked at.
func (i *Importer) Report(resource *v1alpha1.ServiceAccountImport) (Report, bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	s := i.imports[client.ObjectKeyFromObject(resource)]
	if s == nil || s.reported == nil || s.reported.UID != resource.UID || s.reported.Generation != resource.Generation {
		return Report{}, false
	}
	return s.report, true
}

// Expirations returns when the token of each import expires.
func (i *Importer) Expirations() map[types.NamespacedName]time.Time {
	i.mu.Lock()
	defer i.mu.Unlock()
	expirations := map[types.NamespacedName]time.Time{}
	for key, s := range i.imports {
		if s.resource != nil && !s.report.Expires.IsZero() {
			expirations[key] = s.report.Expires
		}
	}
	return expirations
}

func (i *Importer) edit(key types.NamespacedName, change func(*state)) {
	i.mu.Lock()
	if i.imports[key] == nil {
		i.imports[key] = &state{}
	}
	change(i.imports[key])
	i.mu.Unlock()
	i.queue.Add(key)
}

func (i *Importer) secretChanged(before, after client.Object) {
	secret := mirror.Either(before, after)
	name, ok := strings.CutSuffix(secret.GetName(), v1alpha1.ImportSecretName(""))
	if !ok {
		return
	}
	key := types.NamespacedName{Namespace: secret.GetNamespace(), Name: name}
	if _, ours := i.hub.Installation.Owns(secret, v1alpha1.OutputToken); ours {
		i.edit(key, func(*state) {})
		return
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.imports[key] != nil {
		i.queue.Add(key)
	}
}

func (i *Importer) wake(concerned func(*state) bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for key, s := range i.imports {
		if concerned(s) {
			i.queue.Add(key)
		}
	}
}

func (s *state) uses(cluster string) bool {
	if s.resource != nil && (s.resource.Spec.ClusterName == cluster || kubeconfig.DNSSafe(s.resource.Spec.ClusterName) == cluster) {
		return true
	}
	return s.record.Token != nil && s.record.Token.Cluster == cluster ||
		slices.ContainsFunc(s.record.Debts, func(d debt) bool { return d.Cluster == cluster })
}
