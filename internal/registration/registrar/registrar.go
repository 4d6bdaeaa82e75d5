// Package registrar keeps the cluster Secrets in line with their sources.
//
// Work flows through two queues. The first reads sources into candidates. The
// second takes one claim, gathers everything that is linked to it, and carries
// out registration.Plan for that group alone. Groups are worked on in parallel,
// so a rotation costs the same among five clusters or five thousand.
package registrar

import (
	"context"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/fleet/hub"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/registration"
	"kubeferry.dev/kubeferry/internal/registration/sourceowner"
)

// workers is where an API server stops getting faster.
const workers = 8

// Registrar is safe for concurrent use.
type Registrar struct {
	hub       *hub.Hub
	standing  *mirror.Index
	reads     *work.Queue[subject]
	plans     *work.Queue[planJob]
	redeploys *work.Queue[types.NamespacedName]
	changed   func(types.NamespacedName)
	owners    *sourceowner.Tracker
	minter    minter
	// started spares the first read a queue entry for every Secret: Start looks at them all.
	started atomic.Bool

	mu sync.Mutex
	// declared are the resources as last seen. One becomes active together with
	// all its candidates, so that no plan sees half of a change.
	declared map[ownership.Owner]*v1alpha1.SecretSynchronizer
	active   map[ownership.Owner]*synchronizer
	// lastWill is the deletion policy of a deleted synchronizer, which its outputs may not have recorded yet.
	lastWill map[ownership.Owner]ownership.Deletion

	candidates candidateIndex
	groups     groupLocks
	entries    map[types.NamespacedName][]entry
	redeployed map[types.NamespacedName]redeployment
}

// synchronizer is an active one.
type synchronizer struct {
	*registration.Synchronizer
	// unplanned holds the sources that this generation has yet to decide on.
	unplanned sets.Set[types.NamespacedName]
}

// New returns a Registrar, and subscribes it to the hub's mirrors and fleet.
// changed is called with a synchronizer's key whenever its Report may differ.
func New(h *hub.Hub, changed func(types.NamespacedName)) *Registrar {
	r := &Registrar{
		hub: h, changed: changed,
		reads: work.NewQueue[subject](h.Clock), plans: work.NewQueue[planJob](h.Clock), redeploys: work.NewQueue[types.NamespacedName](h.Clock),
		declared:   map[ownership.Owner]*v1alpha1.SecretSynchronizer{},
		active:     map[ownership.Owner]*synchronizer{},
		lastWill:   map[ownership.Owner]ownership.Deletion{},
		candidates: newCandidateIndex(),
		groups:     newGroupLocks(),
		entries:    map[types.NamespacedName][]entry{},
		redeployed: map[types.NamespacedName]redeployment{},
	}
	r.minter.mints = map[types.NamespacedName]map[types.NamespacedName]*mint{}
	r.owners = sourceowner.NewTracker(h.API, h.Secrets, h.WatchNamespaces, func(source types.NamespacedName) { r.reads.Add(subject{source: source}) })
	r.standing = h.Secrets.AddIndex(func(obj client.Object) (values []string) {
		if s := r.stand(obj); s != nil {
			for _, claim := range s.Claims() {
				values = append(values, string(claim))
			}
		}
		return values
	})
	h.Secrets.OnChange(r.secretChanged)
	h.Secrets.OnState(r.rereadAll)
	if h.Namespaces != nil {
		h.Namespaces.OnChange(r.namespaceChanged)
	}
	h.Fleet.OnChange(func(secret types.NamespacedName, _ string) { r.replan(registration.SecretClaim(secret)) })
	return r
}

// Set declares a synchronizer, or a new version of one.
func (r *Registrar) Set(resource *v1alpha1.SecretSynchronizer) {
	owner := ownership.OwnerOf(v1alpha1.KindSecretSynchronizer, resource)
	r.mu.Lock()
	r.declared[owner] = resource
	delete(r.lastWill, owner)
	r.mu.Unlock()
	r.reads.Add(subject{synchronizer: owner})
}

// Remove takes a synchronizer away. resource is its last state.
func (r *Registrar) Remove(resource *v1alpha1.SecretSynchronizer) {
	owner := ownership.OwnerOf(v1alpha1.KindSecretSynchronizer, resource)
	r.mu.Lock()
	delete(r.declared, owner)
	r.lastWill[owner] = ownership.DeletionFor(resource.Spec.Deletion, registration.DefaultGracePeriod)
	r.mu.Unlock()
	r.reads.Add(subject{synchronizer: owner})
}

// MarkVerified brings into the fleet the registrations that have a project, and whose
// names show that they are no forgeries. It comes before anything else asks the fleet.
func (r *Registrar) MarkVerified() {
	for _, obj := range r.hub.Secrets.In(r.hub.Policy.ArgoCDNamespace) {
		if s := r.stand(obj); s != nil && s.Ours && s.Unforged() {
			r.hub.Fleet.MarkVerified(obj)
		}
	}
}

// Start works until ctx ends. Every synchronizer must have been Set, and the mirrors must have settled.
func (r *Registrar) Start(ctx context.Context) error {
	r.started.Store(true)
	// All claims are known before the first is granted, so the older wins whatever the order of events.
	for _, owner := range r.declaredOwners() {
		r.activate(ctx, owner)
	}
	var running sync.WaitGroup
	running.Go(func() { r.reads.Run(ctx, 1, r.read) })
	running.Go(func() { r.plans.Run(ctx, workers, r.plan) })
	running.Go(func() { r.redeploys.Run(ctx, 2, r.redeploy) })
	running.Go(func() { _ = r.owners.Start(ctx) })
	running.Wait()
	r.minter.running.Wait()
	return nil
}

func (r *Registrar) declaredOwners() []ownership.Owner {
	r.mu.Lock()
	defer r.mu.Unlock()
	return sets.KeySet(r.declared).UnsortedList()
}

// stand reads a Secret that is, or was made as, a cluster Secret. It returns nil for any other.
func (r *Registrar) stand(obj client.Object) *registration.Existing {
	secret, ok := obj.(*corev1.Secret)
	if !ok || !argocd.IsCluster(secret) && secret.Labels[v1alpha1.LabelOutput] != v1alpha1.OutputCluster {
		return nil
	}
	return registration.ParseExisting(secret, r.hub.Installation)
}

func (r *Registrar) secretChanged(before, after client.Object) {
	key := client.ObjectKeyFromObject(mirror.Either(before, after))
	if strings.HasPrefix(key.Name, argocd.SecretName("")) {
		r.replan(registration.SecretClaim(key))
	}
	for _, obj := range []client.Object{before, after} {
		if s := r.stand(obj); s != nil {
			r.replan(s.Claims()...)
		}
	}
	if r.started.Load() {
		r.reads.Add(subject{source: key})
	}
}

func (r *Registrar) namespaceChanged(before, after client.Object) {
	if !r.started.Load() || after == nil || before != nil && maps.Equal(before.GetLabels(), after.GetLabels()) && maps.Equal(before.GetAnnotations(), after.GetAnnotations()) {
		return
	}
	for _, secret := range r.hub.Secrets.In(after.GetName()) {
		r.reads.Add(subject{source: client.ObjectKeyFromObject(secret)})
	}
	if before == nil {
		// It may be the Argo CD namespace that some synchronizer waits for.
		r.replan(r.claimsInto(after.GetName())...)
	}
}

func (r *Registrar) claimsInto(namespace string) (claims []registration.Claim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for owner, s := range r.active {
		if s.Namespace == namespace {
			for source := range r.candidates.byOwner[owner] {
				claims = append(claims, registration.SourceClaim(source))
			}
		}
	}
	return claims
}

func (r *Registrar) rereadAll() {
	for _, owner := range r.declaredOwners() {
		r.reads.Add(subject{synchronizer: owner, again: true})
	}
}

// replan has the groups of these claims planned again.
func (r *Registrar) replan(claims ...registration.Claim) {
	r.mu.Lock()
	r.groups.dirty.Insert(claims...)
	r.mu.Unlock()
	for _, claim := range claims {
		r.plans.Add(planJob{claim: claim})
	}
}
