package replicator

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/replication"
)

// feedIndex holds the feeds of the active rules.
type feedIndex struct {
	byOwner map[ownership.Owner]map[types.NamespacedName]*replication.Feed
	// bySlot has a feed under each name that it writes: with the namespace where
	// that is spelt out, and with none where any namespace may match.
	bySlot map[replication.Ref]sets.Set[*replication.Feed]
	// readers has the rules that name an object as their source.
	readers map[replication.Ref]sets.Set[ownership.Owner]
	reads   map[ownership.Owner]replication.Ref
}

func newFeedIndex() feedIndex {
	return feedIndex{
		byOwner: map[ownership.Owner]map[types.NamespacedName]*replication.Feed{},
		bySlot:  map[replication.Ref]sets.Set[*replication.Feed]{},
		readers: map[replication.Ref]sets.Set[ownership.Owner]{},
		reads:   map[ownership.Owner]replication.Ref{},
	}
}

// listen records a rule's source. The zero Ref records none.
func (x feedIndex) listen(owner ownership.Owner, source replication.Ref) {
	remove(x.readers, x.reads[owner], owner)
	delete(x.reads, owner)
	if source.Name != "" {
		x.reads[owner] = source
		insert(x.readers, source, owner)
	}
}

// of returns the feeds that a load makes again.
func (x feedIndex) of(job load) map[types.NamespacedName]*replication.Feed {
	if job.source.Name == "" {
		return x.byOwner[job.owner]
	}
	if feed := x.byOwner[job.owner][job.source]; feed != nil {
		return map[types.NamespacedName]*replication.Feed{job.source: feed}
	}
	return nil
}

func (x feedIndex) replace(job load, feeds []*replication.Feed) {
	for source, old := range x.of(job) {
		delete(x.byOwner[job.owner], source)
		for _, key := range slotKeys(old) {
			remove(x.bySlot, key, old)
		}
	}
	if x.byOwner[job.owner] == nil {
		x.byOwner[job.owner] = map[types.NamespacedName]*replication.Feed{}
	}
	for _, feed := range feeds {
		x.byOwner[job.owner][feed.Ref.NamespacedName] = feed
		for _, key := range slotKeys(feed) {
			insert(x.bySlot, key, feed)
		}
	}
	if len(x.byOwner[job.owner]) == 0 {
		delete(x.byOwner, job.owner)
	}
}

// at returns the feeds that may have a claim to a slot.
func (x feedIndex) at(slot replication.Ref) []*replication.Feed {
	anywhere := slot
	anywhere.Namespace = ""
	return x.bySlot[slot].Union(x.bySlot[anywhere]).UnsortedList()
}

func slotKeys(feed *replication.Feed) (keys []replication.Ref) {
	for _, target := range feed.Targets {
		namespaces := []string{""}
		if target.Namespaces != nil {
			if names, complete := target.Namespaces.Names(); complete {
				namespaces = names
			}
		}
		for _, namespace := range namespaces {
			keys = append(keys, slotRef(feed, target, namespace))
		}
	}
	return keys
}

func slotRef(feed *replication.Feed, target replication.Target, namespace string) replication.Ref {
	return replication.Ref{Kind: feed.Ref.Kind, NamespacedName: types.NamespacedName{Namespace: namespace, Name: target.NameFor(feed.Ref)}}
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
