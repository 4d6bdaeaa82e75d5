package registrar

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
)

// group is everything that is linked to one claim, as it stood at one moment.
type group struct {
	claims     sets.Set[registration.Claim]
	candidates []*registration.Candidate
	standing   []*registration.Existing
	active     map[ownership.Owner]*synchronizer
	// frozen holds the synchronizers whose outputs stay as they are.
	frozen sets.Set[ownership.Owner]
	// namespaces has the labels by which a registered source was found selected or not.
	namespaces map[string]map[string]string
}

// groupLocks keeps two workers from granting one claim twice.
type groupLocks struct {
	// dirty claims have changed since their group was last gathered.
	dirty sets.Set[registration.Claim]
	// busy claims are in a group that is being worked on. Each lists the claims that wait for it.
	busy map[registration.Claim][]registration.Claim
}

func newGroupLocks() groupLocks {
	return groupLocks{dirty: sets.New[registration.Claim](), busy: map[registration.Claim][]registration.Claim{}}
}

// acquire gathers and locks the group of a claim. It returns nil if the claim
// has been dealt with, or must wait for another worker, who queues it again.
func (r *Registrar) acquire(job planJob) *group {
	r.mu.Lock()
	defer r.mu.Unlock()
	if job.timed {
		r.groups.dirty.Insert(job.claim)
	}
	if !r.groups.dirty.Has(job.claim) {
		return nil
	}
	g := &group{claims: sets.New(job.claim), active: r.active, frozen: sets.New[ownership.Owner](), namespaces: map[string]map[string]string{}}
	seenCandidates, seenSecrets := sets.New[*registration.Candidate](), sets.New[registration.Claim]()

	for open := []registration.Claim{job.claim}; len(open) > 0; open = open[1:] {
		claim := open[0]
		if waiting, busy := r.groups.busy[claim]; busy {
			r.groups.busy[claim] = append(waiting, job.claim)
			return nil
		}
		var linked []registration.Claim
		for _, c := range r.candidates.byClaim[claim] {
			if !seenCandidates.Has(c) {
				seenCandidates.Insert(c)
				g.candidates = append(g.candidates, c)
				linked = append(linked, c.Claims()...)
			}
		}
		for _, secret := range r.holders(claim) {
			if id := registration.SecretClaim(secretKey(secret)); !seenSecrets.Has(id) {
				seenSecrets.Insert(id)
				s := registration.ParseExisting(secret, r.hub.Installation)
				g.standing = append(g.standing, s)
				linked = append(linked, s.Claims()...)
			}
		}
		for _, next := range linked {
			if !g.claims.Has(next) {
				g.claims.Insert(next)
				open = append(open, next)
			}
		}
	}

	for claim := range g.claims {
		r.groups.dirty.Delete(claim)
		r.groups.busy[claim] = nil
	}
	r.complete(g)
	return g
}

// release unlocks a group. The caller holds the lock.
func (r *Registrar) release(g *group) {
	for claim := range g.claims {
		for _, waiting := range r.groups.busy[claim] {
			r.plans.Add(planJob{claim: waiting})
		}
		delete(r.groups.busy, claim)
	}
}

// holders returns the Secrets that have a claim. Any Secret holds its own name.
func (r *Registrar) holders(claim registration.Claim) (secrets []*corev1.Secret) {
	if key, ok := claim.Secret(); ok {
		if secret := r.hub.Secret(key); secret != nil {
			secrets = append(secrets, secret)
		}
		return secrets
	}
	for _, obj := range r.standing.Get(string(claim)) {
		if secret, ok := obj.(*corev1.Secret); ok {
			secrets = append(secrets, secret)
		}
	}
	return secrets
}

// complete finds the frozen synchronizers, and adds a candidate for each registered
// source that gives none and yet is not known to be gone or unselected.
func (r *Registrar) complete(g *group) {
	type reading struct {
		owner  ownership.Owner
		source types.NamespacedName
	}
	read := sets.New[reading]()
	for _, c := range g.candidates {
		read.Insert(reading{c.Synchronizer.Owner, c.Source})
	}
	for _, s := range g.standing {
		if !s.Ours {
			continue
		}
		owner, active := s.Mark.Owner, r.active[s.Mark.Owner]
		switch {
		case active == nil && (r.declared[owner] != nil || !r.hub.Watches(owner.Namespace)), active != nil && active.Fault != nil:
			g.frozen.Insert(owner)
		case active == nil:
		case !read.Has(reading{owner, s.Mark.Source}):
			read.Insert(reading{owner, s.Mark.Source})
			if c := r.placeholder(g, active.Synchronizer, s); c != nil {
				g.candidates = append(g.candidates, c)
			}
		}
	}
}

func (r *Registrar) placeholder(g *group, s *registration.Synchronizer, output *registration.Existing) *registration.Candidate {
	source := output.Mark.Source
	if !s.Namespaces.MatchesName(source.Namespace) {
		return nil
	}
	if err := r.hub.Secrets.Complete(source.Namespace); err != nil {
		return s.Refuse(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: source.Namespace, Name: source.Name}}, err)
	}
	secret := r.hub.Secret(source)
	if secret == nil {
		return nil
	}
	namespace := r.hub.Namespace(source.Namespace)
	if namespace != nil && g.namespaces[namespace.Name] == nil {
		g.namespaces[namespace.Name] = namespace.Labels
	}
	switch err := s.Selects(secret, namespace); {
	case errors.Is(err, registration.ErrNotSelected):
		return nil
	case err != nil:
		return s.Refuse(secret, err)
	case !change.Trimmed(secret) && s.Finds(secret):
		return s.Refuse(secret, refusal.New(v1alpha1.ReasonPending, "Secret %s is about to be read", source))
	}
	return s.Refuse(secret, registration.Emptied(secret))
}
