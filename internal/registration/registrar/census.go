package registrar

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// Census sums up all the synchronizers, for metrics.
type Census struct {
	Counts map[Tally]int
	// Expiring has the cluster Secrets whose credential tells when it expires.
	Expiring map[types.NamespacedName]Credential
}

// Tally is one thing that is counted.
type Tally struct {
	Synchronizer types.NamespacedName
	Reason       v1alpha1.Reason
}

// Credential is that of one cluster.
type Credential struct {
	Cluster string
	Expires time.Time
}

// Census returns the present state.
func (r *Registrar) Census() Census {
	census := Census{Counts: map[Tally]int{}, Expiring: map[types.NamespacedName]Credential{}}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entries := range r.entries {
		for _, e := range entries {
			census.Counts[Tally{e.owner.Key(), e.reason}]++
			if !e.expires.IsZero() {
				census.Expiring[e.output] = Credential{e.name, e.expires}
			}
		}
	}
	return census
}
