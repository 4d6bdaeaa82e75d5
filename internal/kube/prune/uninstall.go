package prune

import (
	"context"
	"fmt"
	"maps"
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
	"kubeferry.dev/kubeferry/internal/model/change"
)

const (
	// crdWait is how long a rule must stay missing if the operator may not read its CRD. A CRD
	// that is being deleted is gone soon after its resources, and listing them then fails.
	crdWait = 10 * time.Second
	// crdWaitExpiry is how long a wait that nobody asks about is remembered.
	crdWaitExpiry = 2 * time.Minute
)

var crdKind = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

// Operator distinguishes a user's deletion of a rule or a source from an uninstall, which
// deletes them too, by way of the operator's namespace or the CRDs.
type Operator struct {
	// Hub is an uncached client.
	Hub       client.Reader
	Clock     clock.PassiveClock
	Namespace string
	// Namespaced says that the operator runs with --watch-namespaces, and may lack the right to read cluster-scoped objects.
	Namespaced bool

	gets  sharedReads[change.Ref, struct{}]
	mu    sync.Mutex
	waits map[change.Evidence]absence
}

// absence has the first and the last time that a resource was found missing.
type absence struct{ first, last time.Time }

// notUninstalling returns an error if kubeferry is being uninstalled, or if it cannot tell. It looks for two signs. The operator's
// namespace may be being deleted. Or the evidence says that one of kubeferry's resources is gone, and its CRD is going too.
func (o *Operator) notUninstalling(ctx context.Context, evidence []change.Evidence) error {
	needsNamespace := false
	for _, e := range evidence {
		if e.Ref.Kind.Group != v1alpha1.Group || !e.ShowsAbsence() {
			continue
		}
		err := o.notDeleted(ctx, crdKind, strings.ToLower(e.Ref.Kind.Kind)+"s."+v1alpha1.Group)
		waitedInstead := o.mayLackRight(err) && o.waited(e)
		if err != nil && !waitedInstead {
			return err
		}
		needsNamespace = needsNamespace || (e.Ref.Namespace == o.Namespace && e.Ref.Name != "")
	}
	// An operator that runs outside the cluster need not have a namespace, unless a deleted rule was in it.
	err := o.notDeleted(ctx, kube.Namespace, o.Namespace)
	if o.mayLackRight(err) || (apierrors.IsNotFound(err) && !needsNamespace) {
		return nil
	}
	return err
}

func (o *Operator) mayLackRight(err error) bool {
	return o.Namespaced && apierrors.IsForbidden(err)
}

// waited records that the evidence was found true now, and reports whether that was first so at least crdWait ago.
func (o *Operator) waited(e change.Evidence) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := o.Clock.Now()
	if o.waits == nil {
		o.waits = map[change.Evidence]absence{}
	}
	maps.DeleteFunc(o.waits, func(_ change.Evidence, w absence) bool { return now.Sub(w.last) > crdWaitExpiry })
	w, ok := o.waits[e]
	if !ok {
		w.first = now
	}
	o.waits[e] = absence{first: w.first, last: now}
	return now.Sub(w.first) >= crdWait
}

// notDeleted returns nil if a cluster-scoped object exists and is not being deleted.
func (o *Operator) notDeleted(ctx context.Context, kind schema.GroupVersionKind, name string) error {
	ref := change.OnHub(kind, types.NamespacedName{Name: name})
	_, err := o.gets.do(ref, func() (none struct{}, err error) {
		ctx, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
		defer cancel()
		var obj metav1.PartialObjectMetadata
		obj.SetGroupVersionKind(kind)
		if err = o.Hub.Get(ctx, ref.NamespacedName, &obj); err == nil && obj.DeletionTimestamp != nil {
			err = fmt.Errorf("%s is being deleted", ref)
		}
		return none, err
	})
	return err
}
