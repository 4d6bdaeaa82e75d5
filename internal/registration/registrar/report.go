package registrar

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
)

// entry is the last word on one cluster, or on a source that gives none.
type entry struct {
	owner         ownership.Owner
	source        types.NamespacedName
	sourceVersion string
	name, server  string
	// output is zero unless there is a cluster Secret.
	output     types.NamespacedName
	registered bool
	reason     v1alpha1.Reason
	message    string
	expires    time.Time
	// unreachable is the cause that the last probe gave.
	unreachable string
	probed      bool
}

func newEntry(d registration.Decision) *entry {
	e := &entry{owner: d.Owner(), source: d.Source(), reason: v1alpha1.ReasonRegistered}
	if c := d.Candidate; c != nil {
		e.sourceVersion, e.name, e.server = c.SourceVersion, c.Cluster.Name, c.Cluster.Server
	}
	if s := d.Existing; s != nil {
		e.name, e.server, e.output = s.Name, s.Server, s.Key()
		e.expires = s.CredentialExpires()
	}
	return e
}

// IsProblem reports whether an entry with this reason makes a synchronizer not Ready.
func IsProblem(reason v1alpha1.Reason) bool {
	return !slices.Contains([]v1alpha1.Reason{v1alpha1.ReasonRegistered, v1alpha1.ReasonPending, v1alpha1.ReasonDuplicateServer, v1alpha1.ReasonUnreachable}, reason)
}

// finish records what came of a group, unlocks it, and tells the users what is new.
func (r *Registrar) finish(g *group, decisions []registration.Decision, outcomes []outcome) {
	fresh, stale := map[types.NamespacedName][]entry{}, map[types.NamespacedName]bool{}
	for i, o := range outcomes {
		source := decisions[i].Source()
		stale[source] = stale[source] || o.stale
		if o.entry != nil {
			fresh[source] = append(fresh[source], r.withHealth(*o.entry))
		}
	}

	var news []entry
	changed := map[ownership.Owner]bool{}
	r.mu.Lock()
	for claim := range g.claims {
		source, ok := claim.Source()
		if !ok || stale[source] {
			continue
		}
		before := r.entries[source]
		if r.entries[source] = fresh[source]; len(fresh[source]) == 0 {
			delete(r.entries, source)
		}
		if !slices.Equal(before, fresh[source]) {
			news = append(news, newsIn(before, fresh[source])...)
			for _, e := range slices.Concat(before, fresh[source]) {
				changed[e.owner] = true
			}
		}
		for owner, s := range g.active {
			if s.unplanned.Has(source) {
				s.unplanned.Delete(source)
				changed[owner] = true
			}
		}
	}
	r.release(g)
	r.mu.Unlock()

	for _, e := range news {
		r.tell(g.active[e.owner], e)
	}
	for owner := range changed {
		r.changed(owner.Key())
	}
}

func (r *Registrar) withHealth(e entry) entry {
	if cluster, ok := r.hub.Fleet.BySecret(e.output); ok && cluster.Probed {
		e.probed = true
		if cluster.Err != nil {
			e.unreachable = fmt.Sprintf("cluster %s at %s is not reachable: %v", e.name, e.server, cluster.Err)
		}
	}
	return e
}

// newsIn returns the entries that say something is amiss, and did not say so before.
func newsIn(before, after []entry) (news []entry) {
	type gist struct {
		owner                      ownership.Owner
		name, message, unreachable string
	}
	known := make(map[gist]bool, len(before))
	for _, e := range before {
		known[gist{e.owner, e.name, e.message, ""}] = true
		known[gist{e.owner, e.name, "", e.unreachable}] = true
	}
	for _, e := range after {
		if e.message != "" && !known[gist{e.owner, e.name, e.message, ""}] {
			news = append(news, e)
		}
		if e.unreachable != "" && !known[gist{e.owner, e.name, "", e.unreachable}] {
			e.reason, e.message = v1alpha1.ReasonUnreachable, e.unreachable
			news = append(news, e)
		}
	}
	return news
}

func (r *Registrar) tell(s *synchronizer, e entry) {
	if s != nil {
		r.post(s.Synchronizer, events.Event{
			About:   events.About("Secret", e.source, e.name+" at "+e.sourceVersion),
			Warning: e.reason != v1alpha1.ReasonPending && e.reason != v1alpha1.ReasonDuplicateServer, Reason: e.reason, Message: e.message,
		})
	}
}

// Report is the state of one synchronizer.
type Report struct {
	// Fault is why it does nothing at all. The rest is then empty.
	Fault error
	// Looked says where it looks for sources.
	Looked string

	Registered, Problems int32
	// Clusters is complete, with problems first.
	Clusters []v1alpha1.ClusterStatus
}

// Report returns false until every source has been decided on for this generation of the resource.
func (r *Registrar) Report(resource *v1alpha1.SecretSynchronizer) (Report, bool) {
	owner := ownership.OwnerOf(v1alpha1.KindSecretSynchronizer, resource)
	r.mu.Lock()
	s := r.active[owner]
	if s == nil || s.Resource.UID != resource.UID || s.Resource.Generation != resource.Generation || s.unplanned.Len() > 0 {
		r.mu.Unlock()
		return Report{}, false
	}
	entries := r.entriesOf(owner)
	r.mu.Unlock()
	if s.Fault != nil {
		return Report{Fault: s.Fault}, true
	}

	report := Report{Looked: s.Namespaces.String()}
	if r.hub.Fleet.ProbeInterval() > 0 {
		recallHealth(entries, resource.Status.Clusters)
	}
	entries = append(entries, r.blindSpots(s)...)
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.name, b.name),
			cmp.Compare(a.source.Namespace, b.source.Namespace), cmp.Compare(a.source.Name, b.source.Name), cmp.Compare(a.message, b.message))
	})
	for _, e := range entries {
		if e.registered {
			report.Registered++
		}
		if IsProblem(e.reason) {
			report.Problems++
		}
		report.Clusters = append(report.Clusters, e.status())
	}
	return report, true
}

// recallHealth lets the last status stand until the first probe after a restart has ended.
func recallHealth(entries []entry, stored []v1alpha1.ClusterStatus) {
	type cluster struct{ name, server, sourceVersion string }
	last := make(map[cluster]v1alpha1.ClusterStatus, len(stored))
	for _, status := range stored {
		last[cluster{status.Name, status.Server, status.SourceVersion}] = status
	}
	for i := range entries {
		e := &entries[i]
		if status := last[cluster{e.name, e.server, e.sourceVersion}]; !e.probed && e.registered && status.Reachable != nil {
			if e.probed = true; !*status.Reachable {
				e.unreachable = strings.TrimPrefix(status.Message, e.message+messageJoint)
			}
		}
	}
}

func (r *Registrar) entriesOf(owner ownership.Owner) (found []entry) {
	for _, entries := range r.entries {
		for _, e := range entries {
			if e.owner == owner {
				found = append(found, e)
			}
		}
	}
	return found
}

// blindSpots returns an entry for each namespace that the spec names and the operator cannot see into.
func (r *Registrar) blindSpots(s *synchronizer) (entries []entry) {
	namespaces, _ := s.Namespaces.Names()
	for _, namespace := range namespaces {
		if err := r.hub.Secrets.Complete(namespace); err != nil {
			entries = append(entries, entry{source: types.NamespacedName{Namespace: namespace, Name: "*"}, reason: refusal.ReasonOf(err), message: err.Error()})
		}
	}
	return entries
}

func (e entry) rank() int {
	switch {
	case IsProblem(e.reason):
		return 0
	case e.message != "" || e.unreachable != "":
		return 1
	}
	return 2
}

func (e entry) words() string {
	if e.message == "" || e.unreachable == "" {
		return e.message + e.unreachable
	}
	return e.message + messageJoint + e.unreachable
}

const messageJoint = ". Also, "

func (e entry) status() v1alpha1.ClusterStatus {
	status := v1alpha1.ClusterStatus{
		Name: e.name, Source: e.source.String(), SourceVersion: e.sourceVersion, Server: events.Clip(e.server, events.MaxMessage),
		Reason: e.reason, Message: events.Clip(e.words(), events.MaxMessage),
	}
	if e.probed || e.reason == v1alpha1.ReasonUnreachable {
		status.Reachable = new(e.probed && e.unreachable == "")
	}
	if !e.expires.IsZero() {
		status.CredentialsExpirationTime = new(metav1.NewTime(e.expires).Rfc3339Copy())
	}
	return status
}
