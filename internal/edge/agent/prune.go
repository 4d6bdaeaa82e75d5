package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// prune deletes an output only if everything that could want it has been read in full.
func (v *visit) prune(ctx context.Context, mark ownership.Mark) error {
	for _, source := range v.feeding[v.ref.GroupKind] {
		if _, err := source.see(); err != nil && v.plan.MayWant(source.Entry, v.ref, mark.Source) {
			return nil //nolint:nilerr // The entry reports it, and queues its outputs when it can see again.
		}
	}
	switch {
	case v.existing.GetAnnotations()[v1alpha1.AnnotationSyncedKind] != v.ref.GroupKind.String():
		return nil // It is an output of another kind, which the server also shows as this one.
	case v.plan.Retains(v.ref.GroupKind, mark.Source, v.existing.GetLabels(), mark.Retain):
		return nil
	case len(v.offers(v.ref)) > 0:
		return nil // A feed has completed its first read just now.
	case v.configs.Complete(metav1.NamespaceAll) != nil || !v.generation.serves(v.config()):
		v.next.At = time.Now().Add(repairGap)
		return nil
	}
	if err := v.checkUnwanted(ctx, mark.Source); err != nil {
		return err
	}
	if err := v.checkConfig(ctx); err != nil {
		return err
	}
	return v.delete(ctx, change.Cause{Reason: "no entry wants it any more"})
}

func (v *visit) delete(ctx context.Context, cause change.Cause) error {
	_, err := v.writer.Apply(ctx, v.place(), v.writer.Planner(v.place()).Delete(v.existing, cause))
	return err
}

// checkConfig asks upstream whether the config has changed. It may have been widened before a source was relabelled, and its watch be behind.
func (v *visit) checkConfig(ctx context.Context) error {
	live, err := v.configs.Fetch(ctx, types.NamespacedName{Name: v.Name})
	if err != nil {
		return fmt.Errorf("%s is not pruned, since the EdgeSyncConfig cannot be read: %w", v.ref, err)
	}
	if config, _ := live.(*v1alpha1.EdgeSyncConfig); !v.generation.serves(config) {
		return change.ErrStale
	}
	return nil
}

// checkUnwanted asks the server about a source that several entries cover. A change of
// labels may have moved it from one's watch to another's, which has not yet caught up.
func (v *visit) checkUnwanted(ctx context.Context, source types.NamespacedName) error {
	covering := slices.DeleteFunc(slices.Clone(v.feeding[v.ref.GroupKind]), func(f *feed) bool {
		now, _ := f.see()
		return now.mirror == nil || now.namespace != metav1.NamespaceAll && now.namespace != source.Namespace ||
			!f.Covers(source) || v.plan.Destination(f.Entry, source) != v.ref
	})
	if len(covering) < 2 {
		return nil
	}
	for _, f := range covering {
		now, err := f.see()
		if err != nil {
			return change.ErrStale
		}
		live, err := now.mirror.Fetch(ctx, source)
		if err != nil {
			return fmt.Errorf("%s is not pruned, since its source cannot be read: %w", v.ref, err)
		}
		if live != nil && f.Labels.Matches(labels.Set(live.GetLabels())) && v.plan.Takes(f.Entry, live) {
			return change.ErrStale
		}
	}
	return nil
}
