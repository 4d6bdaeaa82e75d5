package registrar

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// Stats summarizes all synchronizers, for metrics.
type Stats struct {
	// Counts has the number of clusters for each synchronizer and reason.
	Counts map[CountKey]int
	// Expiring has the cluster Secrets whose credential has a known expiry.
	Expiring map[types.NamespacedName]Expiry
}

// CountKey is the key of Stats.Counts.
type CountKey struct {
	Synchronizer types.NamespacedName
	Reason       v1alpha1.Reason
}

// Expiry says when a cluster's credential expires.
type Expiry struct {
	Cluster string
	Expires time.Time
}

// Stats returns the current numbers.
func (r *Registrar) Stats() Stats {
	stats := Stats{Counts: map[CountKey]int{}, Expiring: map[types.NamespacedName]Expiry{}}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entries := range r.entries {
		for _, e := range entries {
			stats.Counts[CountKey{e.owner.Key(), e.reason}]++
			if !e.expires.IsZero() {
				stats.Expiring[e.output] = Expiry{e.name, e.expires}
			}
		}
	}
	return stats
}
