package registrar

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/registration"
)

// historyLimit is how long a cluster Secret is remembered after it has gone.
const historyLimit = time.Hour

// history remembers each cluster Secret, so that it is still known after someone deletes it or replaces its ownership markers.
// It records a Secret while it exists. Recording it on deletion would be too late: a worker
// can find the Secret missing from the mirror before the handler of the deletion has run.
type history struct {
	mu sync.Mutex
	// byClaim has each Secret under the claims to its own name and to its server.
	byClaim map[registration.Claim]*seenSecret
	// removed is in the order of removedAt.
	removed []*seenSecret
}

type seenSecret struct {
	// secret is the last version that Argo CD took for a cluster. One with our markers is preferred to a later one without.
	secret *corev1.Secret
	name   string
	claims [2]registration.Claim
	// origins says which labels and annotations were last copied from the source's owner or namespace.
	origins *cluster.Origins
	// sourceSeen is true once the source has been seen to exist. If it is missing later, it was deleted, and is not yet to be restored.
	sourceSeen bool
	// writeDenied is true from when the API server denies a write to the Secret until the Secret is up to date.
	writeDenied bool
	// removedAt is when Argo CD lost the cluster. pruned is true if the operator itself deleted the Secret.
	removedAt time.Time
	pruned    bool
}

// remember records the present state of a Secret that is or was a cluster Secret.
func (r *Registrar) remember(key types.NamespacedName) {
	h, now := &r.history, r.hub.Clock.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	for len(h.removed) > 0 && now.Sub(h.removed[0].removedAt) > historyLimit {
		h.forget(h.removed[0])
		h.removed[0], h.removed = nil, h.removed[1:]
	}

	last, secret := h.byClaim[registration.SecretClaim(key)], r.hub.Secret(key)
	if secret == nil || !argocd.IsCluster(secret) {
		h.markRemoved(last, now)
		return
	}
	current := r.parse(secret)
	next := &seenSecret{secret: secret, name: current.Name, claims: [2]registration.Claim{registration.SecretClaim(key), registration.ServerClaim(key.Namespace, current.Server)}}
	if last != nil {
		h.forget(last)
		if last.secret.UID == secret.UID {
			next.origins, next.sourceSeen, next.writeDenied = last.origins, last.sourceSeen, last.writeDenied
			if !current.Ours {
				next.secret = last.secret
			}
		}
	}
	for _, claim := range next.claims {
		h.byClaim[claim] = next
	}
}

// forget and markRemoved are called with the lock held.
func (h *history) forget(seen *seenSecret) {
	for _, claim := range seen.claims {
		if h.byClaim[claim] == seen {
			delete(h.byClaim, claim)
		}
	}
}

func (h *history) markRemoved(seen *seenSecret, now time.Time) {
	if seen != nil && seen.removedAt.IsZero() {
		seen.removedAt, h.removed = now, append(h.removed, seen)
	}
}

// with calls f, under the lock, if a Secret has or had the claim.
func (h *history) with(claim registration.Claim, f func(*seenSecret)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if seen := h.byClaim[claim]; seen != nil {
		f(seen)
	}
}

// lastSeen returns the Secret that last had a claim, so that a decision can put back what someone else has deleted or replaced.
// It returns nil for one that the operator deleted itself: that is meant to stay gone.
func (h *history) lastSeen(claim registration.Claim) (secret *corev1.Secret) {
	h.with(claim, func(seen *seenSecret) {
		if !seen.pruned {
			secret = seen.secret
		}
	})
	return secret
}

// recordDecision remembers what a decision that has been carried out says about its cluster Secret.
func (h *history) recordDecision(d registration.Decision) {
	h.with(registration.SecretClaim(d.Change.Ref.NamespacedName), func(seen *seenSecret) {
		seen.pruned = seen.pruned || d.Change.Action == change.Delete
		seen.sourceSeen = seen.sourceSeen || (d.Candidate != nil && d.Candidate.ReadFrom.Secret != nil)
		if d.Registration != nil {
			seen.origins, seen.writeDenied = d.Registration.Record.Origins, false
		}
	})
}
