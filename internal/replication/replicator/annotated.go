package replicator

import (
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

// annotated is what an object's annotations were last read as.
type annotated struct {
	obj client.Object
	annotations.Reading
}

// reading returns what an object's annotations ask for: the same rules, for as long as they say the same. obj is nil if it is gone.
func (r *Replicator) reading(ref replication.Ref, obj client.Object) annotations.Reading {
	r.readingsMu.Lock()
	defer r.readingsMu.Unlock()
	if obj == nil || !r.dialects.Mentioned(obj) {
		delete(r.readings, ref)
		return annotations.Reading{}
	}
	if last, ok := r.readings[ref]; ok && annotations.Same(last.obj, obj) {
		return last.Reading
	}
	reading := r.dialects.Read(ref.Kind, obj)
	r.readings[ref] = annotated{obj, reading}
	for i, warning := range reading.Warnings {
		r.hub.Events.Record(events.Event{
			To: annotations.Reference(ref.Kind, obj), About: events.About(ref.Kind, ref.NamespacedName, fmt.Sprint(obj.GetResourceVersion(), " ", i)),
			Warning: true, Reason: v1alpha1.ReasonInvalidAnnotation, Message: warning,
		})
	}
	return reading
}

// declareAnnotated does for a rule in annotations what Set and Remove do for a resource.
func (r *Replicator) declareAnnotated(owner ownership.Owner) {
	ref, carried := annotations.Carrier(owner)
	if !carried {
		return
	}
	var rule *replication.Rule
	if r.hub.Watches(ref.Namespace) {
		rule = ruleOf(owner, ref, r.reading(ref, r.source(ref)))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.declared[owner] = rule; rule == nil {
		delete(r.declared, owner)
	}
}

func ruleOf(owner ownership.Owner, ref replication.Ref, reading annotations.Reading) *replication.Rule {
	if push, _ := annotations.Owners(ref); owner == push {
		return reading.Push
	}
	return reading.Pull
}

// annotatedOwners returns the owners of all the rules that annotations may hold.
func (r *Replicator) annotatedOwners() (owners []ownership.Owner) {
	for kind, m := range r.hub.Sources {
		for _, obj := range m.List() {
			if r.dialects.Mentioned(obj) {
				push, pull := annotations.Owners(replication.Ref{Kind: kind, NamespacedName: client.ObjectKeyFromObject(obj)})
				owners = append(owners, push, pull)
			}
		}
	}
	return owners
}

// reportLeftovers names the older tool's copies on the hub that a rule does not want. They may be anyone's by now, so they stay.
func (r *Replicator) reportLeftovers(feed *replication.Feed) {
	hub := r.hubLane()
	for _, obj := range r.marked[feed.Ref.Kind].Get(feed.Ref.Name) {
		ref := replication.Ref{Kind: feed.Ref.Kind, NamespacedName: client.ObjectKeyFromObject(obj)}
		if _, wanted := feed.Claim(hub.slot(ref)); wanted || ref == feed.Ref || pushes(ref.Kind, obj) {
			continue
		}
		for _, target := range feed.Targets {
			if target.Inherits != nil && target.Inherits(obj) != replication.Unrelated {
				r.hub.Events.Record(events.Event{
					To: feed.Resource, About: events.About(ref.Kind, ref.NamespacedName, ""), Warning: true, Reason: v1alpha1.ReasonLeftover,
					Message: fmt.Sprintf("%s looks like a copy of %s that the older tool left, and no annotation asks for it; delete it if it is not needed", ref, feed.Ref),
				})
				break
			}
		}
	}
}

// pushes reports whether an object is a source in any dialect, turned on or not.
func pushes(kind string, obj client.Object) bool {
	return annotations.All.Read(kind, obj).Push != nil
}
