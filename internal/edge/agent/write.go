package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/kube/writer"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/refusal"
)

// createOnlyPollInterval is how often a create-only source is retried while someone else's object has its name. No watch covers that object.
const createOnlyPollInterval = 10 * time.Minute

// write creates or updates the output of a source.
func (t *target) write(ctx context.Context, source edge.Source) error {
	if source.GetDeletionTimestamp() != nil || t.existing != nil && t.synced == versionsOf(source.Unstructured, t.existing) {
		return nil
	}
	// Each upstream Job runs once: not again after it is cleaned up on the edge, but again if it is recreated upstream.
	if t.ref.GroupKind == edge.Job && t.plan.IsDown() {
		if t.ours {
			if cause, replaced := t.plan.JobReplaced(t.existing, source); replaced {
				return cmp.Or(t.apply(ctx, t.planner().Delete(t.existing, cause)), change.ErrStale)
			}
		} else if t.finishedJobs.has(source.GetUID()) {
			return nil
		}
	}
	if t.ours && t.plan.CreateOnly(source) {
		return t.apply(ctx, t.planner().Keep(t.existing, t.plan.Deletion(source)))
	}

	kind := t.cache.Kind
	want, err := t.plan.Output(source, edge.ServedKind{GroupVersionKind: kind.GroupVersionKind, Namespaced: kind.Namespaced, HasStatus: kind.HasStatus}, t.existing)
	if err != nil {
		return err
	}
	if proceed, err := t.mayWrite(want); !proceed {
		return err
	}
	switch written, err := t.put(ctx, want); {
	case refusal.Is(err, v1alpha1.ReasonConflict) && t.plan.CreateOnly(source):
		t.next.At = time.Now().Add(createOnlyPollInterval)
		return nil
	case err != nil:
		return err
	case written.Action != change.None:
		t.recordWrite(want, written)
	}
	t.synced = versionsOf(source.Unstructured, t.existing)
	return nil
}

// put writes an output. If its namespace is missing, put creates that, unless it is about to be synced itself.
func (t *target) put(ctx context.Context, want change.Output) (change.Change, error) {
	var existing change.Object
	if t.existing != nil {
		existing = t.existing
	}
	written, err := t.writer.Put(ctx, t.store(), want, existing)
	if !refusal.Is(err, v1alpha1.ReasonNamespaceMissing) {
		return written, err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: t.ref.Namespace, Annotations: map[string]string{v1alpha1.AnnotationCreatedFor: t.Name}}}
	listing := slices.ContainsFunc(t.entriesFor[edge.Namespace], func(entry entryCache) bool { return errors.Is(entry.err(), errNotListed) })
	if listing || len(t.sourcesOf(edge.RefTo(edge.Namespace, namespace))) > 0 {
		t.next.At = time.Now().Add(recheckDelay)
		return written, refusal.New(v1alpha1.ReasonPending, "%s waits for its namespace", t.ref)
	}
	createCtx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	if client.IgnoreAlreadyExists(t.to.client.Create(createCtx, namespace)) != nil {
		return written, err
	}
	return t.writer.Put(ctx, t.store(), want, existing)
}

func (t *target) store() writer.Store {
	return writer.Store{Mirror: t.cache.Mirror, Cluster: t.to.name}
}

func (t *target) planner() change.Planner { return t.writer.Planner(t.store()) }

func (t *target) apply(ctx context.Context, c change.Change) error {
	_, err := t.writer.Apply(ctx, t.store(), c)
	return err
}
