package registrar

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/work"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
)

// subject is what is to be read: one source, or all those of a synchronizer.
type subject struct {
	source       types.NamespacedName
	synchronizer ownership.Owner
	// again reads a synchronizer's sources although it has not changed.
	again bool
}

// read runs on one goroutine, the only one that changes the active synchronizers and the candidates.
func (r *Registrar) read(ctx context.Context, what subject) work.Next {
	if what.source.Name != "" {
		return r.readSource(ctx, what.source)
	}
	r.mu.Lock()
	active := r.active[what.synchronizer]
	current := active != nil && active.Resource == r.declared[what.synchronizer]
	r.mu.Unlock()
	if !current || what.again {
		r.activate(ctx, what.synchronizer)
	}
	return work.Next{}
}

// activate makes a synchronizer what was last declared, which may be nothing.
func (r *Registrar) activate(ctx context.Context, owner ownership.Owner) {
	r.mu.Lock()
	resource := r.declared[owner]
	r.mu.Unlock()

	var next *synchronizer
	var found map[types.NamespacedName][]*registration.Candidate
	secrets := r.hub.Secrets.List()
	if resource != nil {
		next = &synchronizer{Synchronizer: r.compile(resource)}
		found = r.readAll(ctx, next.Synchronizer, secrets)
	}
	affected := sets.KeySet(found)
	for _, obj := range secrets {
		if mark, ours := r.hub.Installation.Owns(obj, v1alpha1.OutputCluster); ours && mark.Owner == owner {
			affected.Insert(mark.Source)
		}
	}

	var claims []registration.Claim
	r.mu.Lock()
	affected = affected.Union(sets.KeySet(r.candidates.byOwner[owner]))
	for source := range affected {
		claims = append(claims, registration.SourceClaim(source))
		claims = append(claims, r.candidates.replace(owner, source, found[source])...)
	}
	r.active = maps.Clone(r.active) // Groups hold on to the old map.
	delete(r.active, owner)
	if next != nil {
		next.unplanned = affected
		r.active[owner] = next
	}
	r.mu.Unlock()

	r.replan(claims...)
	r.changed(owner.Key())
}

// readAll parses on every core, since nothing is registered until it is done.
func (r *Registrar) readAll(ctx context.Context, s *registration.Synchronizer, secrets []client.Object) map[types.NamespacedName][]*registration.Candidate {
	read := make([][]*registration.Candidate, len(secrets))
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), runtime.GOMAXPROCS(0), len(secrets), func(i int) {
		key := client.ObjectKeyFromObject(secrets[i])
		var again work.Next
		if read[i], again = r.candidatesIn(ctx, s, key); again.Retry {
			r.reads.Schedule(subject{source: key}, again)
		}
	})
	found := map[types.NamespacedName][]*registration.Candidate{}
	for _, candidates := range read {
		if len(candidates) > 0 {
			found[candidates[0].Source] = candidates
		}
	}
	return found
}

// compile adds the faults that come from what this process can see.
func (r *Registrar) compile(resource *v1alpha1.SecretSynchronizer) *registration.Synchronizer {
	s := registration.Compile(resource, r.hub.Policy)
	if s.Fault != nil {
		return s
	}
	if err := r.hub.Secrets.Complete(s.Namespace); err != nil {
		s.Fault = fmt.Errorf("the cluster Secrets in %s cannot be read: %w", s.Namespace, err)
	} else if r.hub.Namespaces == nil && s.Namespaces.UsesLabels() {
		s.Fault = refusal.New(v1alpha1.ReasonNotWatched,
			"spec.source.namespaces selects by label, which is unusable under --watch-namespaces; list the names instead")
	}
	return s
}

func (r *Registrar) readSource(ctx context.Context, source types.NamespacedName) (next work.Next) {
	r.mu.Lock()
	active := make([]*registration.Synchronizer, 0, len(r.active))
	for _, s := range r.active {
		active = append(active, s.Synchronizer)
	}
	r.mu.Unlock()

	found := make([][]*registration.Candidate, len(active))
	for i, s := range active {
		var again work.Next
		found[i], again = r.candidatesIn(ctx, s, source)
		next = next.And(again)
	}

	var claims []registration.Claim
	r.mu.Lock()
	for i, s := range active {
		claims = append(claims, r.candidates.replace(s.Owner, source, found[i])...)
	}
	r.mu.Unlock()
	if claim := registration.SourceClaim(source); len(r.standing.Get(string(claim))) > 0 {
		claims = append(claims, claim)
	}
	r.replan(claims...)
	return next
}

func (r *Registrar) candidatesIn(ctx context.Context, s *registration.Synchronizer, key types.NamespacedName) ([]*registration.Candidate, work.Next) {
	secret := r.hub.Secret(key)
	if s.Fault != nil || secret == nil || change.Trimmed(secret) && !s.MayHold(secret) {
		return nil, work.Next{}
	}
	// Until its namespace is known, a source would be registered without that namespace's labels.
	namespace := r.hub.Namespace(key.Namespace)
	if s.Selects(secret, namespace) != nil || namespace == nil && r.hub.Namespaces != nil {
		return nil, work.Next{}
	}
	source := registration.Source{Secret: secret, Namespace: namespace}
	if s.NeedsOwner() {
		source.Owner = r.owners.Of(secret)
	}
	if held := r.reusable(s, source); held != nil {
		return held, work.Next{}
	}

	obj, err := r.hub.Secrets.Whole(ctx, secret)
	if err != nil {
		return []*registration.Candidate{s.Refuse(secret, fmt.Errorf("cannot read Secret %s: %w", key, err))}, work.Next{Retry: true}
	}
	whole, ok := obj.(*corev1.Secret)
	if !ok {
		return nil, work.Next{}
	}
	source.Secret = whole
	candidates, _ := s.Read(source)
	return candidates, work.Next{}
}

// reusable returns the candidates that were read from these very objects, if any.
func (r *Registrar) reusable(s *registration.Synchronizer, source registration.Source) []*registration.Candidate {
	r.mu.Lock()
	defer r.mu.Unlock()
	held := r.candidates.byOwner[s.Owner][secretKey(source.Secret)]
	if len(held) > 0 && held[0].Synchronizer == s && held[0].ReadFrom == source {
		return held
	}
	return nil
}

// candidateIndex holds the candidates of the active synchronizers.
type candidateIndex struct {
	byOwner map[ownership.Owner]map[types.NamespacedName][]*registration.Candidate
	byClaim map[registration.Claim][]*registration.Candidate
}

func newCandidateIndex() candidateIndex {
	return candidateIndex{
		byOwner: map[ownership.Owner]map[types.NamespacedName][]*registration.Candidate{},
		byClaim: map[registration.Claim][]*registration.Candidate{},
	}
}

// replace sets what one synchronizer finds in one source, and returns the claims that this touches.
func (x candidateIndex) replace(owner ownership.Owner, source types.NamespacedName, candidates []*registration.Candidate) (touched []registration.Claim) {
	if slices.Equal(x.byOwner[owner][source], candidates) {
		return nil
	}
	for _, old := range x.byOwner[owner][source] {
		for _, claim := range old.Claims() {
			touched = append(touched, claim)
			x.byClaim[claim] = slices.DeleteFunc(x.byClaim[claim], func(c *registration.Candidate) bool { return c == old })
			if len(x.byClaim[claim]) == 0 {
				delete(x.byClaim, claim)
			}
		}
	}
	for _, c := range candidates {
		for _, claim := range c.Claims() {
			touched = append(touched, claim)
			x.byClaim[claim] = append(x.byClaim[claim], c)
		}
	}

	if x.byOwner[owner] == nil {
		x.byOwner[owner] = map[types.NamespacedName][]*registration.Candidate{}
	}
	if x.byOwner[owner][source] = candidates; len(candidates) == 0 {
		delete(x.byOwner[owner], source)
	}
	if len(x.byOwner[owner]) == 0 {
		delete(x.byOwner, owner)
	}
	return touched
}
