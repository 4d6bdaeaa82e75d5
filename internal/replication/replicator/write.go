package replicator

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

// errTwin is for a slot that is the source, or a copy, under another name of the same cluster. It needs no work, and is not reported.
var errTwin = errors.New("the slot is known under another name")

// write carries out the first of a decision's claims.
func (v *visit) write(ctx context.Context, d replication.Decision) error {
	claim, feed := d.Claims[0], d.Claims[0].Feed
	if err := v.contested(feed); err != nil {
		return err
	}
	made, err := claim.Copy(v.slot)
	if err != nil {
		return err
	}
	_, annotated := annotations.Carrier(feed.Owner)
	var itself bool
	want := change.Output{
		Object: made.Object, Reads: made.Reads, Type: feed.Sort(), Owner: feed.Owner, Source: feed.Ref.NamespacedName, Deletion: feed.Deletion,
		InPlace:   feed.Fills,
		Adoptable: !annotated && !feed.Adopt && feed.Owner.Kind != v1alpha1.KindSecretSynchronizer && v.mayAdopt(feed),
		TakeOver: func(existing change.Object) bool {
			itself = existing.GetUID() == feed.Object.GetUID()
			return v.mayTakeOver(d, existing)
		},
	}
	decide := func(existing change.Object) (change.Change, error) {
		c, err := v.planner().Put(want, existing)
		if err != nil || !c.DataChanged {
			return c, err
		}
		users, err := v.restarter.Users(ctx, v.slot.Kind, v.slot.NamespacedName, feed.Loaded)
		c.AddRestarts(users)
		return c, err
	}
	done, err := v.hub.Writer.Write(ctx, v.place, v.existing, decide)
	if refusal.Is(err, v1alpha1.ReasonNamespaceMissing) && claim.Target.CreateNamespace && v.slot.NamespaceObject == nil {
		if err = v.createNamespace(ctx); err == nil {
			done, err = v.hub.Writer.Write(ctx, v.place, v.existing, decide)
		}
	}
	switch action := done.Action; {
	case itself:
		return errTwin
	case err != nil:
		// No watch tells when a namesake that the mirror cannot see goes, or a namespace comes that it cannot list.
		v.next.Retry = v.existing == nil && (refusal.Is(err, v1alpha1.ReasonConflict) || refusal.Is(err, v1alpha1.ReasonNamespaceMissing))
		return err
	case action == change.Create, action == change.Adopt && feed.Fills:
		v.tell(feed.Rule, v1alpha1.ReasonReplicated, false, fmt.Sprintf("%s is copied to %s in cluster %s", feed.Ref, v.slot.NamespacedName, v.name))
	case action == change.Adopt:
		v.tell(feed.Rule, v1alpha1.ReasonAdopted, false, fmt.Sprintf("%s in cluster %s is adopted as a copy of %s", v.slot.Ref, v.name, feed.Ref))
	}
	return v.restartUsers(ctx, feed.Rule)
}

// contested returns why a feed that holds the slot must not write there all the same.
func (v *visit) contested(feed *replication.Feed) error {
	switch {
	case feed.Fills && (v.existing == nil || v.existing.GetUID() != feed.Resource.UID):
		return refusal.New(v1alpha1.ReasonPending, "%s has gone, or has been made again", v.slot.Ref)
	case v.mark == nil:
		return nil
	case v.mark.Owner != feed.Owner && (v.frozen() || v.keptUnderAnotherName(&v.mark.Owner) != ""):
		v.next.Retry = true
		return refusal.New(v1alpha1.ReasonConflict,
			"%s in cluster %s belongs to %s; change one of the rules, or delete the copy", v.slot.Ref, v.name, v.mark.Owner)
	}
	// Under two names, a cluster's copy is kept through the connection that wrote it, for as long as that is up.
	v.mu.RLock()
	defer v.mu.RUnlock()
	if via := v.mark.Cluster(); v.isTwin(via) && v.lanes[via] != nil && v.wantedAs(via, &feed.Owner) {
		return errTwin
	}
	return nil
}

func (v *visit) mayAdopt(feed *replication.Feed) bool {
	return v.hub.Policy.MayAdopt(v.slot.WriteBy(feed.Owner.Namespace))
}

// mayTakeOver is asked only about an object that no rule keeps: an abandoned copy, or someone else's.
func (v *visit) mayTakeOver(d replication.Decision, existing client.Object) bool {
	claim, feed := d.Claims[0], d.Claims[0].Feed
	if v.mark != nil {
		return v.mark.Output == feed.Sort() && (v.mayAdopt(feed) || v.mark.Owner.Namespace == feed.Owner.Namespace)
	}
	if _, marked := ownership.Read(existing); marked {
		return false
	}
	if feed.Fills {
		return true
	}
	if !v.mayAdopt(feed) || v.isSource(existing) {
		return false
	}
	if claim.Target.Inherits == nil {
		return feed.Adopt
	}
	// Markers that name no source are believed only if just one source asks.
	heritage := claim.Target.Inherits(existing)
	return heritage == replication.Descended || heritage == replication.Anonymous && len(d.Claims) == 1
}

// isSource knows a source by its UID, whichever name its cluster goes by.
func (v *visit) isSource(existing client.Object) bool {
	reading := annotations.All.Read(v.slot.Kind, existing)
	if reading.Push != nil || reading.Pull != nil {
		return true
	}
	local := v.source(v.slot.Ref)
	if local == nil || local.GetUID() != existing.GetUID() {
		return false
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.lane.feeds.readers[v.slot.Ref].Len() > 0 || v.granters[v.slot.Ref].Len() > 0 || len(reading.Grants) > 0 ||
		v.slot.Kind == "Secret" && len(v.registered.Get(v.slot.NamespacedName.String())) > 0
}

func (v *visit) createNamespace(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	err := v.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: v.slot.Namespace}})
	if client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("cannot create namespace %s in cluster %s: %w", v.slot.Namespace, v.name, err)
	}
	return nil
}

// restartUsers works off the list that a change of data left on the copy. Since it is written with the data, a crash loses no restart.
func (v *visit) restartUsers(ctx context.Context, rule *replication.Rule) error {
	written := v.place.Get(v.slot.NamespacedName)
	if written == nil || v.hub.Writer.DryRun {
		return nil
	}
	mark, _ := v.markOf(written)
	if len(mark.Restart) == 0 {
		return nil
	}
	cause := fmt.Sprintf("%s/%s@%s", v.slot.Kind, v.slot.Name, mark.RestartFor)
	for _, workload := range mark.Restart {
		if err := v.restarter.Restart(ctx, v.slot.Namespace, workload, cause); err != nil {
			return fmt.Errorf("%s is up to date, but %s cannot be restarted: %w", v.slot.Ref, workload, err)
		}
	}
	if err := v.apply(ctx, v.planner().ClearRestarts(written)); err != nil {
		return err
	}
	v.tell(rule, v1alpha1.ReasonRestarted, false, fmt.Sprintf("%s in cluster %s has changed, so these are restarted: %v", v.slot.Ref, v.name, mark.Restart))
	return nil
}
