package replicator

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/events"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/writer"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
)

// decideAndWrite decides what is due at a destination, and writes it. If the decision writes a copy, d.Claims[0] is the claim that it is for.
func (w *clusterWorker) decideAndWrite(ctx context.Context, store writer.Store, in replication.Input) (d replication.Decision, err error) {
	dest, cached := in.Destination, in.Existing
	// The writer calls decide with the cached object, and again with the server's if the cache lacks the object or its data.
	decide := func(existing change.Object) (_ change.Change, err error) {
		in.Existing = existing
		d, err = w.decider.Decide(in)
		if err == nil && !dest.Cluster.Hub && d.NeedsRemoteSourceCheck() {
			// The other cluster may run kubeferry too. An object that its rules copy from must not be adopted or pruned.
			in.IsRemoteSource, err = w.isRemoteSource(ctx, dest.Ref)
			if in.IsRemoteSource {
				d, err = w.decider.Decide(in)
			}
		}
		if err == nil && d.Change.DataChanged {
			// Record on the copy which workloads are to be restarted. restartUsers restarts them after the write.
			var workloads []string
			workloads, err = w.restarter.Users(ctx, dest.Kind, dest.NamespacedName, d.Claims[0].Source.Loaded)
			d.Change.AddRestarts(workloads)
		}
		return d.Change, err
	}
	made, err := w.hub.Writer.Write(ctx, store, cached, decide)
	mayCreateNamespace := d.Writes && d.Claims[0].Target.CreateNamespace && dest.NamespaceObject == nil
	if mayCreateNamespace && refusal.Is(err, v1alpha1.ReasonNamespaceMissing) {
		if err = w.createNamespace(ctx, dest.Namespace); err == nil {
			made, err = w.hub.Writer.Write(ctx, store, cached, decide)
		}
	}
	if err == nil {
		w.seen.set(dest.Ref, cmp.Or(made.Object, in.Existing), d.Seen)
		w.announceWrite(in, d, made)
	}
	return d, err
}

// announceWrite records an Event for a copy that was created, adopted, emptied or deleted. An update gets none.
// The first two go to the rule that wrote the copy now (d.Claims[0]), and the others to the rule that owned it (in.Owner).
func (w *clusterWorker) announceWrite(in replication.Input, d replication.Decision, made change.Change) {
	ref := in.Destination.Ref
	// A placeholder is a user's own object that asks to be filled. Its first write is an Adopt, but is reported as a new copy.
	filledPlaceholder := made.Action == change.Adopt && d.Claims[0].Source.Placeholder
	// A placeholder, or an adopted object with keys of its own, is never deleted. It only loses what kubeferry wrote.
	emptied := made.Destructive && !d.Writes && made.Action != change.Delete
	switch {
	case made.Action == change.Create, filledPlaceholder:
		source := d.Claims[0].Source
		w.event(source.Rule, ref, v1alpha1.ReasonReplicated, normalEvent, fmt.Sprintf("%s is copied to %s in cluster %s", source.Ref, ref.NamespacedName, w.name))
	case made.Action == change.Adopt:
		source := d.Claims[0].Source
		w.event(source.Rule, ref, v1alpha1.ReasonAdopted, normalEvent, fmt.Sprintf("%s in cluster %s is adopted as a copy of %s", ref, w.name, source.Ref))
	case in.Owner.Rule == nil: // There is no rule to record the Event on.
	case d.Revokes, emptied:
		isWarning := d.Revokes // A withdrawn permission gets a Warning. Ordinary pruning does not.
		w.event(in.Owner.Rule, ref, v1alpha1.ReasonDeleted, isWarning, fmt.Sprintf("what was copied to %s in cluster %s is removed, since %s", ref, w.name, made.Reason))
	case made.Action == change.Delete:
		w.event(in.Owner.Rule, ref, v1alpha1.ReasonDeleted, normalEvent, fmt.Sprintf("%s in cluster %s is deleted, since %s", ref, w.name, made.Reason))
	}
}

// Values for the warning argument of event.
const warningEvent, normalEvent = true, false

// event records an Event on a rule, about one of its copies.
func (w *clusterWorker) event(rule *replication.Rule, ref replication.Ref, reason v1alpha1.Reason, warning bool, message string) {
	w.hub.Events.Record(events.Event{
		To: rule.Resource, About: events.About(ref.Kind, ref.NamespacedName, w.name), Warning: warning, Reason: reason, Message: message,
	})
}

func (w *clusterWorker) createNamespace(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	err := w.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	if client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("cannot create namespace %s in cluster %s: %w", name, w.name, err)
	}
	return nil
}

// restartUsers restarts the workloads that the copy's markers list, and then clears the list.
// The list was stored in the same write as the new data, so a crash in between loses no restart.
func (w *clusterWorker) restartUsers(ctx context.Context, store writer.Store, ref replication.Ref, rule *replication.Rule) error {
	written := store.Get(ref.NamespacedName)
	if written == nil || w.hub.Writer.DryRun {
		return nil
	}
	mark, _ := w.decider.MarkOf(written)
	if len(mark.Restart) == 0 {
		return nil
	}
	cause := fmt.Sprintf("%s/%s@%s", ref.Kind, ref.Name, mark.RestartFor)
	for _, workload := range mark.Restart {
		if err := w.restarter.Restart(ctx, ref.Namespace, workload, cause); err != nil {
			return fmt.Errorf("%s is up to date, but %s cannot be restarted: %w", ref, workload, err)
		}
	}
	if _, err := w.hub.Writer.Apply(ctx, store, w.hub.Writer.Planner(store).ClearRestarts(written)); err != nil {
		return err
	}
	w.event(rule, ref, v1alpha1.ReasonRestarted, normalEvent, fmt.Sprintf("%s in cluster %s has changed, so these are restarted: %v", ref, w.name, mark.Restart))
	return nil
}
