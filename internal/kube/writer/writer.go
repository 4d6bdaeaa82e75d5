// Package writer is the only code that creates, repairs and prunes owned objects.
//
// It writes only on a difference, touches only what the installation owns or is
// told to adopt, and leaves alone every field that it did not write itself.
package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// ErrStale means that the object changed after the caller looked at it. Nothing is wrong: decide again.
var ErrStale = errors.New("the object changed meanwhile")

// Action is what a call did.
type Action string

// The actions.
const (
	Unchanged Action = ""
	Created   Action = "create"
	Updated   Action = "change"
	Recreated Action = "recreate"
	Adopted   Action = "adopt"
	// Marked changed nothing but the markers, such as a grace deadline.
	Marked Action = "mark"
	// Released took the markers off a user's own object.
	Released Action = "release"
	Deleted  Action = "delete"
)

// Change describes one write.
type Change struct {
	Action  Action
	Cluster string
	Kind    string
	Key     types.NamespacedName
	Mark    ownership.Mark
}

// Place is where outputs of one kind go.
type Place struct {
	*mirror.Mirror
	// Cluster is the cluster's name in the fleet.
	Cluster string
}

// Output is an object as a rule wants it.
type Output struct {
	// Object has the name, labels, annotations and content. The writer does not change it.
	Object client.Object
	// Sort is the value of v1alpha1.LabelOutput.
	Sort     string
	Owner    ownership.Owner
	Source   types.NamespacedName
	Deletion ownership.Deletion

	// Digest is that of an unstructured Object. The server adds defaults, so a comparison cannot tell that something was taken out of a list.
	Digest string
	// Stored is given what the server made of a write. It may be nil.
	Stored func(client.Object)
	// Reads is recorded as ownership.Written.Reads.
	Reads []string
	// Users is asked, before the data of an existing object changes, which workloads are then to be restarted. It may be nil.
	Users func() ([]string, error)

	// Hints are annotations that are set along with this write, and then belong to whoever they address.
	Hints map[string]string
	// TakeOver says whether an object that is not Owner's may become so. Nil
	// means never. It is not asked about another installation's.
	TakeOver func(existing client.Object) bool
	// Adoptable says that the rule has a spec.adopt which would take over someone else's object.
	Adoptable bool
	// InPlace forbids deleting the object to make a change that the server refuses as an update.
	InPlace bool
	// Replace says that the server would take a new Digest as an update, and ignore some of it.
	Replace bool
}

// Writer writes one installation's outputs. It is safe for concurrent use.
type Writer struct {
	Installation ownership.Installation
	Clock        clock.PassiveClock
	// DryRun reports changes to Observe and makes none.
	DryRun bool
	// Observe is told of every change. It may be nil.
	Observe func(Change)
}

// Put makes an object what a rule wants. existing is what the caller saw in
// the place's mirror, or nil. Someone else's object is a Conflict refusal.
func (w *Writer) Put(ctx context.Context, place Place, want Output, existing client.Object) (Action, error) {
	action, err := w.put(ctx, place, want, existing)
	return action, explain(err, place, want.Object)
}

func (w *Writer) put(ctx context.Context, place Place, want Output, existing client.Object) (Action, error) {
	if existing == nil {
		var err error
		if existing, err = w.create(ctx, place, want); existing == nil || err != nil {
			return Created, err
		}
	}
	before, err := w.claim(place, want, existing)
	if err != nil {
		return Unchanged, err
	}
	whole, err := place.Whole(ctx, existing)
	if err != nil {
		return Unchanged, err
	}
	if whole == nil || whole.GetResourceVersion() != existing.GetResourceVersion() {
		return Unchanged, ErrStale
	}
	if whole.GetDeletionTimestamp() != nil {
		return Unchanged, refusal.New(v1alpha1.ReasonPending, "%s is being deleted, and is made again once its finalizers let it go", describe(place, whole))
	}
	return w.repair(ctx, place, want, whole, before)
}

// create makes the output. If a mirror that holds only outputs has hidden an object of that name, it returns the object instead.
func (w *Writer) create(ctx context.Context, place Place, want Output) (client.Object, error) {
	key := client.ObjectKeyFromObject(want.Object)
	mark := w.markFor(place, want)
	obj := mirror.Clone(want.Object)
	mark.Stamp(obj)

	if w.DryRun {
		if hidden, err := place.Fetch(ctx, key); hidden != nil || err != nil {
			return hidden, err
		}
	}
	err := w.commit(Created, place, obj, mark, func() error { return want.stored(obj, place.Create(ctx, obj)) })
	if !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	hidden, err := place.Fetch(ctx, key)
	if err != nil {
		return nil, err
	}
	if hidden == nil {
		return nil, ErrStale
	}
	if _, ours := w.Installation.Owns(hidden, want.Sort); ours {
		return nil, ErrStale
	}
	return hidden, nil
}

// claim returns the mark on existing, if want may be written over it.
func (w *Writer) claim(place Place, want Output, existing client.Object) (ownership.Mark, error) {
	mark, marked := ownership.Read(existing)
	switch {
	case marked && mark.Installation != string(w.Installation):
		return mark, refusal.New(v1alpha1.ReasonConflict,
			"%s belongs to the kubeferry installation %q; delete it, or choose another name", describe(place, existing), mark.Installation)
	case marked && mark.Owner == want.Owner && mark.Output == want.Sort, want.TakeOver != nil && want.TakeOver(existing):
		return mark, nil
	case marked:
		return mark, refusal.New(v1alpha1.ReasonConflict,
			"%s belongs to %s; change one of the two rules, or delete it", describe(place, existing), mark.Owner)
	}
	remedy := "delete it, or choose another name"
	if want.Adoptable {
		remedy = "delete it, choose another name, or set spec.adopt to take it over"
	}
	return mark, refusal.New(v1alpha1.ReasonConflict, "%s exists and is not kubeferry's; %s", describe(place, existing), remedy)
}

func (w *Writer) repair(ctx context.Context, place Place, want Output, existing client.Object, before ownership.Mark) (Action, error) {
	mark := w.markFor(place, want)
	obj := mirror.Clone(existing)
	diff, dataChanged := mergeContent(obj, want.Object, before.Keys, before.Digest != want.Digest)
	diff = max(diff, mergeMetadata(obj, want.Object, before.Written))
	mark.Restart, mark.RestartFor = before.Restart, before.RestartFor
	if dataChanged && want.Users != nil {
		users, err := want.Users()
		if err != nil {
			return Unchanged, err
		}
		mark.Restart = slices.Compact(slices.Sorted(slices.Values(slices.Concat(before.Restart, users))))
		if len(mark.Restart) > 0 {
			mark.RestartFor = existing.GetResourceVersion()
		}
	}

	action := Updated
	switch {
	case diff == incompatible && want.InPlace:
		return Unchanged, refusal.New(v1alpha1.ReasonConflict,
			"%s is immutable and out of date; delete it to have it made again", describe(place, existing))
	case diff == incompatible:
		action = Recreated
	case before.Installation == "":
		action = Adopted
	case diff == same && len(want.Hints) == 0:
		mark.At, mark.Via = before.At, before.Via
		action = Marked
	}
	mark.Stamp(obj)
	if action == Marked && sameMetadata(obj, existing) {
		return Unchanged, nil
	}
	obj.SetAnnotations(overlay(obj.GetAnnotations(), want.Hints, nil))

	if action != Recreated {
		replaceable := !want.InPlace && action != Adopted && before.Digest != want.Digest
		if !replaceable || !want.Replace {
			err := w.commit(action, place, obj, mark, func() error { return want.stored(obj, place.Update(ctx, obj)) })
			// Only the server knows what is immutable in an unstructured object.
			if !replaceable || !refusesAField(err) {
				return action, err
			}
		}
		obj = mirror.Clone(want.Object)
		mark.Stamp(obj)
	}
	return Recreated, w.commit(Recreated, place, obj, mark, func() error { return want.stored(obj, recreate(ctx, place, existing, obj)) })
}

func (o Output) stored(obj client.Object, err error) error {
	if err == nil && o.Stored != nil {
		o.Stored(obj)
	}
	return err
}

// recreate replaces an object whose change the server would refuse. The old one stays if the new one would be refused too.
func recreate(ctx context.Context, place Place, existing, obj client.Object) error {
	obj.SetUID("")
	obj.SetResourceVersion("")
	obj.SetCreationTimestamp(metav1.Time{})
	if err := place.Validate(ctx, obj); err != nil {
		return err
	}
	if err := place.Delete(ctx, existing); err != nil {
		return err
	}
	return place.Create(ctx, obj)
}

func (w *Writer) markFor(place Place, want Output) ownership.Mark {
	mark := ownership.Mark{
		Installation: string(w.Installation), Output: want.Sort, Owner: want.Owner, Source: want.Source,
		Written: fieldsOf(want.Object),
	}
	mark.Deletion, mark.Reads, mark.At = want.Deletion, want.Reads, metav1.NewTime(w.Clock.Now())
	mark.Digest = want.Digest
	if place.Cluster != v1alpha1.InCluster {
		mark.Via = place.Cluster
	}
	return mark
}

// commit makes a write, unless this is a dry run, and reports it.
func (w *Writer) commit(action Action, place Place, obj client.Object, mark ownership.Mark, write func() error) error {
	change := Change{Action: action, Cluster: place.Cluster, Kind: place.Kind().Kind, Key: client.ObjectKeyFromObject(obj), Mark: mark}
	if !w.DryRun {
		if err := write(); err != nil {
			return err
		}
	}
	if w.Observe != nil {
		w.Observe(change)
	}
	return nil
}

func describe(place Place, obj client.Object) string {
	name := place.Kind().Kind + " " + obj.GetName()
	if obj.GetNamespace() != "" {
		name = fmt.Sprintf("%s %s/%s", place.Kind().Kind, obj.GetNamespace(), obj.GetName())
	}
	if place.Cluster != v1alpha1.InCluster {
		name += " in cluster " + place.Cluster
	}
	return name
}
