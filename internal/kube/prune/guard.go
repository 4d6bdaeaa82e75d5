// Package prune tells a rule that its user deleted from one that is going
// down with the installation. Only the first loses its outputs.
package prune

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

const (
	// freshFor lets the thousand copies of one rule share one answer.
	freshFor = time.Second
	// blindWait stands in for reading a CRD where Roles do not allow it. A CRD
	// that is being deleted is gone soon after its resources, and that does show.
	blindWait = 10 * time.Second
)

var crdKind = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

// ErrUnconfirmed is wrapped by every answer that means "not for certain, or not yet".
var ErrUnconfirmed = errors.New("the outputs are kept")

// Guard asks the hub itself, never a cache. It is safe for concurrent use.
type Guard struct {
	Hub   client.Reader
	Clock clock.PassiveClock
	// Namespace is the operator's own, and Watched is --watch-namespaces.
	Namespace string
	Watched   []string

	mu       sync.Mutex
	verdicts map[ownership.Owner]*verdict
}

type verdict struct {
	sync.Mutex
	err            error
	asked, missing time.Time
	used           time.Time // Guarded by the Guard's lock.
}

// Watches reports whether rules in a namespace are this process's business.
// Installations that split a hub by --watch-namespaces may share an instance id.
func (j *Guard) Watches(namespace string) bool {
	return len(j.Watched) == 0 || slices.Contains(j.Watched, namespace)
}

// Confirm returns nil if a resource has been deleted for itself, so that its outputs may follow.
// An owner with no name stands for whichever resources of its kind have gone from its namespace.
func (j *Guard) Confirm(ctx context.Context, owner ownership.Owner) error {
	return j.cached(ctx, owner, func(ctx context.Context, v *verdict) error { return j.ask(ctx, owner, v) })
}

// Steady returns nil unless the operator's namespace is being deleted, which
// takes sources with it. It comes before every prune that Confirm does not.
func (j *Guard) Steady(ctx context.Context) error {
	return j.cached(ctx, ownership.Owner{}, func(ctx context.Context, _ *verdict) error { return client.IgnoreNotFound(j.home(ctx)) })
}

func (j *Guard) cached(ctx context.Context, owner ownership.Owner, ask func(context.Context, *verdict) error) error {
	v := j.verdictOn(owner)
	v.Lock()
	defer v.Unlock()
	if v.asked.IsZero() || j.Clock.Since(v.asked) > freshFor {
		ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
		defer cancel()
		v.err, v.asked = ask(ctx, v), j.Clock.Now()
	}
	if v.err != nil {
		return fmt.Errorf("%w: %w", ErrUnconfirmed, v.err)
	}
	return nil
}

func (j *Guard) verdictOn(owner ownership.Owner) *verdict {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.verdicts[owner] == nil {
		kept := map[ownership.Owner]*verdict{owner: {}}
		for other, v := range j.verdicts {
			if j.Clock.Since(v.used) < 10*time.Minute {
				kept[other] = v
			}
		}
		j.verdicts = kept
	}
	j.verdicts[owner].used = j.Clock.Now()
	return j.verdicts[owner]
}

// Current reports whether a resource is still at the generation that the caller knows. No earlier answer is used.
func (j *Guard) Current(ctx context.Context, owner ownership.Owner, uid types.UID, generation int64) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
	defer cancel()
	found, err := j.find(ctx, owner)
	return len(found) == 1 && found[0].UID == uid && found[0].Generation == generation, err
}

// find makes a list, since the 404 of a get could also mean that the kind is gone.
func (j *Guard) find(ctx context.Context, owner ownership.Owner) ([]metav1.PartialObjectMetadata, error) {
	var found metav1.PartialObjectMetadataList
	found.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(owner.Kind + "List"))
	err := j.Hub.List(ctx, &found, client.InNamespace(owner.Namespace), client.MatchingFields{metav1.ObjectNameField: owner.Name})
	return found.Items, err
}

func (j *Guard) ask(ctx context.Context, owner ownership.Owner, v *verdict) error {
	found, err := j.find(ctx, owner)
	if err != nil {
		return err
	}
	if len(found) > 0 {
		v.missing = time.Time{}
		return fmt.Errorf("%s exists", owner)
	}
	if v.missing.IsZero() || j.Clock.Since(v.asked) > 2*time.Minute {
		v.missing = j.Clock.Now()
	}

	err = j.staying(ctx, crdKind, strings.ToLower(owner.Kind)+"s."+v1alpha1.Group)
	if apierrors.IsForbidden(err) && len(j.Watched) > 0 && j.Clock.Since(v.missing) >= blindWait {
		err = nil
	}
	if err != nil {
		return err
	}
	// An operator that runs outside the cluster need not have a namespace, unless the rule lived in it.
	if err = j.home(ctx); owner.Namespace != j.Namespace || owner.Name == "" {
		return client.IgnoreNotFound(err)
	}
	return err
}

func (j *Guard) home(ctx context.Context) error {
	err := j.staying(ctx, kube.Namespace, j.Namespace)
	if apierrors.IsForbidden(err) && len(j.Watched) > 0 {
		return nil
	}
	return err
}

// staying returns nil if a cluster-scoped object exists and is not being deleted.
func (j *Guard) staying(ctx context.Context, kind schema.GroupVersionKind, name string) error {
	var obj metav1.PartialObjectMetadata
	obj.SetGroupVersionKind(kind)
	if err := j.Hub.Get(ctx, types.NamespacedName{Name: name}, &obj); err != nil {
		return err
	}
	if obj.DeletionTimestamp != nil {
		return fmt.Errorf("%s %s is being deleted", kind.Kind, name)
	}
	return nil
}
