package replicator

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/replication"
)

// seenCopies remembers, for each copy in one cluster, whether the operator has ever found its rule, source and permission
// in place. Entries go by UID, so a copy that someone creates again, as from a backup, starts with nothing seen.
type seenCopies struct {
	mu      sync.Mutex
	entries map[replication.Ref]seenCopy
}

type seenCopy struct {
	uid types.UID
	replication.Seen
}

func (s *seenCopies) get(ref replication.Ref, obj change.Object) replication.Seen {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry := s.entries[ref]; entry.uid == obj.GetUID() {
		return entry.Seen
	}
	return replication.Seen{}
}

// set forgets the destination if obj is nil.
func (s *seenCopies) set(ref replication.Ref, obj change.Object, seen replication.Seen) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if obj == nil || seen == (replication.Seen{}) {
		delete(s.entries, ref)
		return
	}
	if s.entries == nil {
		s.entries = map[replication.Ref]seenCopy{}
	}
	s.entries[ref] = seenCopy{obj.GetUID(), seen}
}
