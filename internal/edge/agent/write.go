package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
	inSync := t.existing != nil && t.synced == versionsOf(source.Unstructured, t.existing)
	if inSync || source.GetDeletionTimestamp() != nil {
		return nil
	}
	// Each upstream Job runs once: not again after it is cleaned up on the edge.
	downsyncsJob := t.plan.IsDown() && t.ref.GroupKind == edge.Job
	if downsyncsJob && t.existing == nil && t.finishedJobs.has(source.GetUID()) {
		return nil
	}
	switch written, err := t.put(ctx, source); {
	case refusal.Is(err, v1alpha1.ReasonConflict) && t.plan.CreateOnly(source) && refusal.RetryAt(err).IsZero():
		// Someone else's object has the name, which is no problem for a create-only source.
		t.next.At = time.Now().Add(createOnlyPollInterval)
		return nil
	case err != nil:
		return err
	case written.Action != change.None:
		t.recordWrite(written)
	}
	if t.existing != nil {
		t.synced = versionsOf(source.Unstructured, t.existing)
	}
	return nil
}

func (t *target) recordWrite(written change.Change) {
	t.existing, _ = written.Object.(*unstructured.Unstructured)
	t.waitingSince = time.Time{}
	if !t.ours || written.Action == change.Recreate {
		t.createdAt = time.Now()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recordActivity(t.ref)
}

// put writes the output of a source. If the output's namespace is missing, put creates it. But if the Namespace is itself a source,
// or may turn out to be one once its entry has been listed, put waits for it to be synced.
func (t *target) put(ctx context.Context, source edge.Source) (change.Change, error) {
	var existing change.Object
	if t.existing != nil {
		existing = t.existing
	}
	kind := edge.ServedKind{GroupVersionKind: t.cache.Kind.GroupVersionKind, Namespaced: t.cache.Kind.Namespaced, HasStatus: t.cache.Kind.HasStatus}
	decide := func(existing change.Object) (change.Change, error) {
		c, err := t.plan.DecideWrite(t.planner(), source, kind, existing)
		if contentChanges := c.Mark.Digest != t.mark.Digest; err == nil && contentChanges {
			err = t.waitForOtherKinds()
		}
		return c, err
	}
	written, err := t.writer.Write(ctx, t.store(), existing, decide)
	if !refusal.Is(err, v1alpha1.ReasonNamespaceMissing) {
		return written, err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: t.ref.Namespace, Annotations: map[string]string{v1alpha1.AnnotationCreatedFor: t.Name}}}
	stillListing := slices.ContainsFunc(t.entriesFor[edge.Namespace], func(entry entryCache) bool { return errors.Is(entry.err(), errNotListed) })
	if stillListing || len(t.sourcesOf(edge.RefTo(edge.Namespace, namespace))) > 0 {
		t.next.At = time.Now().Add(recheckDelay)
		return written, refusal.New(v1alpha1.ReasonPending, "%s waits for its namespace", t.ref)
	}
	createCtx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	if client.IgnoreAlreadyExists(t.to.client.Create(createCtx, namespace)) != nil {
		return written, err // Report the missing namespace, and not that the agent could not create it.
	}
	return t.writer.Write(ctx, t.store(), existing, decide)
}

func (t *target) store() writer.Store {
	return writer.Store{Mirror: t.cache.Mirror, Cluster: t.to.name}
}

func (t *target) planner() change.Planner { return t.writer.Planner(t.store()) }
