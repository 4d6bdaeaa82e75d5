package replicator

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/replication"
)

// sourceIndex holds the sources of the active rules.
type sourceIndex struct {
	byOwner map[ownership.Owner]map[types.NamespacedName]*replication.Source
	// byDestination maps the name of a copy to the sources that may want it. If a target lists its namespaces exactly,
	// there is one key for each. Otherwise there is one key with an empty namespace, which stands for any.
	byDestination map[replication.Ref]sets.Set[*replication.Source]
	// readers has the rules that name an object as their source. reads is the reverse.
	readers map[replication.Ref]sets.Set[ownership.Owner]
	reads   map[ownership.Owner]replication.Ref
}

func newSourceIndex() sourceIndex {
	return sourceIndex{
		byOwner:       map[ownership.Owner]map[types.NamespacedName]*replication.Source{},
		byDestination: map[replication.Ref]sets.Set[*replication.Source]{},
		readers:       map[replication.Ref]sets.Set[ownership.Owner]{},
		reads:         map[ownership.Owner]replication.Ref{},
	}
}

// setReader records that a rule reads this object, and no other.
func (x sourceIndex) setReader(owner ownership.Owner, ref replication.Ref) {
	x.clearReader(owner)
	x.reads[owner] = ref
	insert(x.readers, ref, owner)
}

// clearReader forgets which object a rule reads.
func (x sourceIndex) clearReader(owner ownership.Owner) {
	remove(x.readers, x.reads[owner], owner)
	delete(x.reads, owner)
}

// of returns the loaded sources that job names.
func (x sourceIndex) of(job ruleSource) map[types.NamespacedName]*replication.Source {
	if job.source.Name == "" {
		return x.byOwner[job.owner]
	}
	if source := x.byOwner[job.owner][job.source]; source != nil {
		return map[types.NamespacedName]*replication.Source{job.source: source}
	}
	return nil
}

// replace stores the sources that have been read, in place of those that job names.
func (x sourceIndex) replace(job ruleSource, sources []*replication.Source) {
	for source, old := range x.of(job) {
		delete(x.byOwner[job.owner], source)
		for _, key := range destinationKeys(old) {
			remove(x.byDestination, key, old)
		}
	}
	if x.byOwner[job.owner] == nil {
		x.byOwner[job.owner] = map[types.NamespacedName]*replication.Source{}
	}
	for _, source := range sources {
		x.byOwner[job.owner][source.Ref.NamespacedName] = source
		for _, key := range destinationKeys(source) {
			insert(x.byDestination, key, source)
		}
	}
	if len(x.byOwner[job.owner]) == 0 {
		delete(x.byOwner, job.owner)
	}
}

// at returns the sources that may have a claim to a destination.
func (x sourceIndex) at(destination replication.Ref) []*replication.Source {
	anywhere := destination
	anywhere.Namespace = ""
	return x.byDestination[destination].Union(x.byDestination[anywhere]).UnsortedList()
}

// destinationKeys returns a source's keys in byDestination.
func destinationKeys(source *replication.Source) (keys []replication.Ref) {
	for _, target := range source.Targets {
		namespaces := []string{""}
		if target.Namespaces != nil {
			if names, complete := target.Namespaces.Names(); complete {
				namespaces = names
			}
		}
		for _, namespace := range namespaces {
			keys = append(keys, destinationRef(source, target, namespace))
		}
	}
	return keys
}

func destinationRef(source *replication.Source, target replication.Target, namespace string) replication.Ref {
	return replication.Ref{Kind: source.Ref.Kind, NamespacedName: types.NamespacedName{Namespace: namespace, Name: target.NameFor(source.Ref)}}
}

func insert[K, V comparable](index map[K]sets.Set[V], key K, value V) {
	if index[key] == nil {
		index[key] = sets.New[V]()
	}
	index[key].Insert(value)
}

func remove[K, V comparable](index map[K]sets.Set[V], key K, value V) {
	if index[key].Delete(value).Len() == 0 {
		delete(index, key)
	}
}
