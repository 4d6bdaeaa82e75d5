package replicator

import (
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

// SetGrants declares a ReplicationSourceConfig. One without sources takes it away.
func (r *Replicator) SetGrants(grants replication.Grants) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ref := range r.grants[grants.Owner].BySource {
		remove(r.granters, ref, grants.Owner)
		r.regrant(ref)
	}
	if r.grants[grants.Owner] = grants; len(grants.BySource) == 0 {
		delete(r.grants, grants.Owner)
	}
	for ref := range grants.BySource {
		insert(r.granters, ref, grants.Owner)
		r.regrant(ref)
	}
}

// regrant has everything looked at again that was read from a source. The caller holds the lock.
func (r *Replicator) regrant(source replication.Ref) {
	for owner := range r.feeds.readers[source] {
		r.loads.Add(load{owner: owner})
	}
	// Retained and suspended copies have no feed, and go with their grant too. A pull is always local.
	hub := r.hubLane()
	for _, obj := range hub.shelves[source.Kind].copies.Get(source.NamespacedName.String()) {
		hub.slots.Add(replication.Ref{Kind: source.Kind, NamespacedName: client.ObjectKeyFromObject(obj)})
	}
}

func (r *Replicator) readBy(owner ownership.Owner, source replication.Ref, needsGrant bool) access.Read {
	return access.Read{
		By: owner.Namespace, ByObject: r.hub.Namespace(owner.Namespace),
		Kind: source.Kind, Namespace: source.Namespace, Name: source.Name, NeedsGrant: needsGrant,
	}
}

// grantedInAnyDialect reports whether a source's annotations still allow a read. Turning their dialect off withdraws nothing.
func (r *Replicator) grantedInAnyDialect(owner ownership.Owner, source replication.Ref) bool {
	obj := r.source(source)
	if obj == nil {
		return false
	}
	_, err := r.hub.Policy.MayRead(r.readBy(owner, source, true), annotations.All.Read(source.Kind, obj).Grants)
	return !refusal.Is(err, v1alpha1.ReasonNotAllowed)
}

// mayRead judges a rule's read of a source by the grants as they stand.
func (r *Replicator) mayRead(owner ownership.Owner, source replication.Ref, needsGrant bool) (access.Permit, error) {
	read := r.readBy(owner, source, needsGrant)
	if permit, err := r.hub.Policy.MayRead(read, nil); err == nil {
		return permit, nil
	}
	if err := r.hub.Sources[source.Kind].Complete(source.Namespace); err != nil {
		return access.Permit{}, err
	}

	var grants []access.Grant
	r.mu.RLock()
	for _, granter := range slices.SortedFunc(maps.Keys(r.granters[source]), ownership.Owner.Compare) {
		grants = append(grants, r.grants[granter].BySource[source]...)
	}
	r.mu.RUnlock()
	if obj := r.source(source); obj != nil {
		grants = append(grants, r.reading(source, obj).Grants...)
	}
	return r.hub.Policy.MayRead(read, grants)
}
