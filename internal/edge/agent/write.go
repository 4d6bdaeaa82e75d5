package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// write makes the place what its source wants.
func (v *visit) write(ctx context.Context, source offer) error {
	if source.GetDeletionTimestamp() != nil || v.existing != nil && v.agreed == v.versions(source) {
		return nil
	}
	if v.ref.GroupKind == edge.Job && v.plan.Direction == v1alpha1.SyncDown {
		if proceed, err := v.prepareJob(ctx, source); !proceed {
			return err
		}
	}
	deletion := ownership.Deletion{Retain: v.plan.Retains(v.ref.GroupKind, v.source.NamespacedName, source.GetLabels(), true)}
	once := v.plan.Direction == v1alpha1.SyncDown && source.GetAnnotations()[v1alpha1.AnnotationDownsyncOverwrite] == "false"
	if _, ours := v.mark(); once && ours {
		_, err := v.writer.Apply(ctx, v.place(), v.writer.Planner(v.place()).Keep(v.existing, deletion))
		return err
	}
	obj, digest, err := v.convert(source)
	if err != nil {
		return err
	}
	if proceed, err := v.due(obj, digest); !proceed {
		return err
	}

	made, err := v.put(ctx, change.Output{
		Object: obj, Digest: digest, Type: v.plan.Sort(), Source: v.source.NamespacedName,
		Owner: ownership.Owner{Kind: v1alpha1.KindEdgeSyncConfig, Name: v.Name}, Deletion: deletion,
		InPlace: !edge.Replaceable(v.ref.GroupKind), Replace: edge.Outgrows(obj, v.existing), Adoptable: true,
		TakeOver: func(other change.Object) bool {
			_, marked := ownership.Read(other)
			return !marked && !once && (v.plan.Adopt || other.GetAnnotations()[v1alpha1.AnnotationCreatedFor] == v.Name)
		},
	})
	switch {
	case once && refusal.Is(err, v1alpha1.ReasonConflict):
		v.next.At = time.Now().Add(namesakeGap)
		return nil
	case err != nil:
		return err
	case made.Action != change.None:
		stored, _ := made.Object.(*unstructured.Unstructured)
		v.wrote(obj, stored, digest)
	}
	v.agreed = v.versions(source)
	return nil
}

func (v *visit) versions(source offer) [2]string {
	return [2]string{string(source.GetUID()) + source.GetResourceVersion(), string(v.existing.GetUID()) + v.existing.GetResourceVersion()}
}

// convert returns what the place should hold, and its digest.
func (v *visit) convert(source offer) (*unstructured.Unstructured, string, error) {
	kind := v.shelf.kind
	if kind.Namespaced != (v.ref.Namespace != "") {
		return nil, "", refusal.New(v1alpha1.ReasonInvalidSpec,
			"only one of %s and %s is namespaced, and a conversion cannot give or take a namespace; convert to a kind of the same scope", v.source.GroupKind, v.ref.GroupKind)
	}
	if err := v.plan.CheckVersion(source.feed.Entry, v.source.NamespacedName, source.from.kind.Version, kind.GroupVersionKind); err != nil {
		return nil, "", err
	}
	obj, digest, err := v.plan.Convert(source.Unstructured, kind.GroupVersionKind, v.ref.NamespacedName)
	if err != nil {
		return nil, "", err
	}
	if status := source.Object["status"]; v.plan.Direction == v1alpha1.SyncUp && !kind.HasStatus && status != nil {
		obj.Object["status"], digest = status, digest+"@"+source.GetResourceVersion()
	}
	if v.existing != nil {
		edge.KeepLocal(obj, v.existing)
	}
	return obj, digest, nil
}

func (v *visit) put(ctx context.Context, want change.Output) (change.Change, error) {
	var existing client.Object
	if v.existing != nil {
		existing = v.existing
	}
	action, err := v.writer.Put(ctx, v.place(), want, existing)
	if !refusal.Is(err, v1alpha1.ReasonNamespaceMissing) {
		return action, err
	}
	if err := v.makeNamespace(ctx, err); err != nil {
		return action, err
	}
	return v.writer.Put(ctx, v.place(), want, existing)
}

// due reports whether a write may go ahead now, if one is needed.
func (v *visit) due(want *unstructured.Unstructured, digest string) (bool, error) {
	if again := v.created.Add(v.remakeGap); v.existing == nil && v.remakeGap >= repairGap && time.Now().Before(again) {
		v.next.At = again
		return false, refusal.New(v1alpha1.ReasonConflict,
			"%s is deleted in cluster %s each time that it is made; sync what it depends on, such as a token's ServiceAccount, or take it out", v.ref, v.to.name)
	}
	mark, _ := v.mark()
	if v.existing != nil && mark.Digest == digest {
		switch {
		case v.alteredDigest == digest && sameBody(v.altered, v.existing):
			return false, nil
		case time.Since(v.repaired) < repairGap && !holds(v.existing, want):
			v.next.At = v.repaired.Add(repairGap)
			return false, nil
		}
		return true, nil
	}
	if !edge.ComesLast(v.ref.GroupKind) {
		return true, nil
	}
	if v.waitingSince.IsZero() {
		v.waitingSince = time.Now()
	}
	if time.Since(v.waitingSince) < lastWait && !v.atRest() {
		v.next.At = time.Now().Add(quietTime / 5)
		return false, refusal.New(v1alpha1.ReasonPending, "%s goes in last, since it could block what it needs", v.ref)
	}
	return true, nil
}

func (v *visit) wrote(want, stored *unstructured.Unstructured, digest string) {
	mark, ours := v.mark()
	if !ours {
		if time.Since(v.created) > v.remakeGap+shortLife {
			v.remakeGap = 0
		} else {
			v.remakeGap = min(max(2*v.remakeGap, repairGap/4), time.Minute)
		}
		v.created = time.Now()
	}
	if v.waitingSince, v.altered, v.alteredDigest = (time.Time{}), nil, ""; mark.Digest == digest {
		v.repaired = time.Now()
	}
	if v.existing = stored; !holds(stored, want) {
		v.altered, v.alteredDigest = stored, digest
	}
	if !edge.ComesLast(v.ref.GroupKind) {
		v.mu.Lock()
		v.stirred = time.Now()
		v.mu.Unlock()
	}
}

func holds(obj, want *unstructured.Unstructured) bool {
	return change.Holds(obj, want) && holdsAll(obj.GetLabels(), want.GetLabels()) && holdsAll(obj.GetAnnotations(), want.GetAnnotations())
}

func holdsAll(have, want map[string]string) bool {
	return labels.SelectorFromValidatedSet(want).Matches(labels.Set(have))
}

// sameBody reports whether two versions of an object differ in nothing but their status and the server's bookkeeping.
func sameBody(a, b *unstructured.Unstructured) bool {
	return equality.Semantic.DeepEqual(body(a), body(b))
}

func body(obj *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(obj.Object)
	delete(fields, "status")
	fields["metadata"] = []map[string]string{obj.GetLabels(), obj.GetAnnotations()}
	return fields
}

// atRest reports whether everything that does not come last is in place, or has failed.
func (f *flow) atRest() bool {
	for _, v := range f.views() {
		if _, err := v.see(); refusal.Is(err, v1alpha1.ReasonPending) {
			return false
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for ref, r := range f.results {
		if !edge.ComesLast(ref.GroupKind) && (r.unvisited || r.reason == v1alpha1.ReasonPending) {
			return false
		}
	}
	return time.Since(f.stirred) >= quietTime
}

// makeNamespace waits for a namespace that is synced itself, and makes any other.
func (v *visit) makeNamespace(ctx context.Context, missing error) error {
	ref := edge.Ref{GroupKind: edge.Namespace, NamespacedName: types.NamespacedName{Name: v.ref.Namespace}}
	unread := slices.ContainsFunc(v.feeding[edge.Namespace], func(source *feed) bool {
		_, err := source.see()
		return errors.Is(err, errUnread)
	})
	if unread || len(v.offers(ref)) > 0 {
		v.next.At = time.Now().Add(repairGap)
		return refusal.New(v1alpha1.ReasonPending, "%s waits for its namespace", v.ref)
	}
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	err := v.to.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: v.ref.Namespace, Annotations: map[string]string{v1alpha1.AnnotationCreatedFor: v.Name},
	}})
	if client.IgnoreAlreadyExists(err) != nil {
		return missing
	}
	return nil
}
