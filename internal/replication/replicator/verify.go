package replicator

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/replication"
	"kubeferry.dev/kubeferry/internal/replication/annotations"
)

// verify asks the servers whether a copy's rules and the labels that they select by are still as the
// visit saw them. Each has a watch of its own, and with one ahead of another, a copy may seem
// unwanted that never was: say, when a selector is widened, and then a namespace relabelled.
func (v *visit) verify(ctx context.Context) error {
	if len(v.feeds) > 0 {
		if err := v.verifyPlace(ctx); err != nil {
			return err
		}
	}
	rules := sets.New(v.rule)
	for _, feed := range v.feeds {
		rules.Insert(feed.Rule)
	}
	for rule := range rules.Delete(nil) {
		switch current, err := v.current(ctx, rule); {
		case err != nil:
			return fmt.Errorf("%s is kept, since %s cannot be read: %w", v.slot.Ref, rule.Owner, err)
		case !current:
			return change.ErrStale
		}
	}
	return nil
}

func (v *visit) verifyPlace(ctx context.Context) error {
	if v.slot.NamespaceErr == nil {
		var seen map[string]string
		if namespace := v.slot.NamespaceObject; namespace != nil {
			seen = namespace.Labels
		}
		if err := v.verifyLabels(ctx, v.namespaces, types.NamespacedName{Name: v.slot.Namespace}, seen); err != nil {
			return err
		}
	}
	if cluster, ok := v.hub.Fleet.Get(v.name); ok && cluster.Secret != nil {
		return v.verifyLabels(ctx, v.hub.Secrets, client.ObjectKeyFromObject(cluster.Secret), v.slot.Cluster.Labels)
	}
	return nil
}

func (v *visit) verifyLabels(ctx context.Context, m *mirror.Mirror, key types.NamespacedName, seen map[string]string) error {
	switch same, err := m.Labelled(ctx, key, seen); {
	case apierrors.IsForbidden(err):
		return nil // A credential may have the right to watch, and not to get.
	case err != nil:
		return fmt.Errorf("%s is kept, since %s %s cannot be read: %w", v.slot.Ref, m.Kind().Kind, key.Name, err)
	case !same:
		return change.ErrStale
	}
	return nil
}

// current reports whether a rule is the one that the hub holds now.
func (r *Replicator) current(ctx context.Context, rule *replication.Rule) (bool, error) {
	ref, carried := annotations.Carrier(rule.Owner)
	if !carried {
		err := r.hub.Guard.Verify(ctx, change.SameSpec(change.RuleRef(rule.Owner), &metav1.ObjectMeta{UID: rule.Resource.UID, Generation: rule.Generation}))
		return err == nil, err
	}
	current, err := r.hub.Sources[ref.Kind].Current(ctx, ref.NamespacedName)
	if current && ruleOf(rule.Owner, ref, r.reading(ref, r.source(ref))) != rule {
		r.loads.Add(load{owner: rule.Owner}) // The annotations may have been read again without changing.
		return false, err
	}
	return current, err
}

// verifyGrant does the same for a pull that annotations may allow by the labels of its namespace.
func (v *visit) verifyGrant(ctx context.Context) error {
	if len(v.dialects) == 0 || v.mark.Source.Namespace == v.mark.Owner.Namespace {
		return nil
	}
	switch current, err := v.hub.Sources[v.slot.Kind].Current(ctx, v.mark.Source); {
	case err != nil && !apierrors.IsForbidden(err):
		return fmt.Errorf("%s is kept, since its source cannot be read: %w", v.slot.Ref, err)
	case err == nil && (!current || !v.revoked()):
		return change.ErrStale
	}
	return v.verifyPlace(ctx)
}
