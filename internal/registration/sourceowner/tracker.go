package sourceowner

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/registration"
)

// unusedCheckInterval is how often the Tracker checks whether a Secret still refers to a kind that it watches.
const unusedCheckInterval = 15 * time.Second

// Tracker watches the metadata of owners. It watches a kind from the first time
// that an owner of that kind is asked for, until no Secret refers to the kind.
type Tracker struct {
	api        *kube.API
	namespaces []string
	// secretsByOwner indexes the Secrets by their owners' "kind", and by "kind/name".
	secretsByOwner *mirror.Index
	onChange       func(source types.NamespacedName)

	ctx     context.Context //nolint:containedctx // Watches start on demand, and all end with Start.
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	kinds map[schema.GroupKind]*mirror.Dynamic
}

// NewTracker returns a Tracker for the Secrets in a mirror that is not running yet.
// namespaces is --watch-namespaces. onChange is called with each Secret whose owner may have changed.
func NewTracker(api *kube.API, secrets *mirror.Mirror, namespaces []string, onChange func(source types.NamespacedName)) *Tracker {
	t := &Tracker{api: api, namespaces: namespaces, onChange: onChange, kinds: map[schema.GroupKind]*mirror.Dynamic{}}
	t.ctx, t.stop = context.WithCancel(context.Background())
	t.secretsByOwner = secrets.AddIndex(func(obj client.Object) (values []string) {
		secret, ok := obj.(*corev1.Secret)
		if !ok {
			return nil
		}
		for _, ref := range registration.OwnerRefs(secret) {
			values = append(values, ref.String(), ref.String()+"/"+ref.Name)
		}
		return values
	})
	return t
}

// Start blocks until ctx ends, and then stops all watches.
func (t *Tracker) Start(ctx context.Context) error {
	<-ctx.Done()
	t.mu.Lock()
	t.stop()
	t.mu.Unlock()
	t.running.Wait()
	return nil
}

// Of returns what is known of a Secret's owner now. It does not block.
func (t *Tracker) Of(secret *corev1.Secret) registration.Owner {
	return findOwner(secret, func(ref registration.OwnerRef) (metav1.Object, error) {
		owners := t.ensureWatched(ref.GroupKind).Current()
		if owners.Mirror == nil {
			if errors.Is(owners.Err(), kube.ErrNotServed) {
				return nil, nil
			}
			return nil, owners.Err()
		}
		key := types.NamespacedName{Name: ref.Name}
		if owners.Kind.Namespaced {
			key.Namespace = secret.GetNamespace()
		}
		return owners.Mirror.Get(key), owners.Mirror.Complete(key.Namespace)
	})
}

// ensureWatched returns the mirror of a kind, and starts it if this is the first call for the kind.
func (t *Tracker) ensureWatched(kind schema.GroupKind) *mirror.Dynamic {
	t.mu.Lock()
	defer t.mu.Unlock()
	if owners := t.kinds[kind]; owners != nil {
		return owners
	}
	owners := mirror.NewDynamic(t.api, kind.WithVersion(""), mirror.DynamicOptions{
		For: func(kube.Kind) (mirror.Options, error) {
			return mirror.Options{Namespaces: t.namespaces, MetadataOnly: true, Keep: func(client.Object) bool { return false }}, nil
		},
		OnState: func() { t.notifySecrets(kind.String()) },
		OnChange: func(before, after client.Object) {
			sameObject := before != nil && after != nil && before.GetUID() == after.GetUID()
			sameMetadata := sameObject && maps.Equal(before.GetLabels(), after.GetLabels()) && maps.Equal(before.GetAnnotations(), after.GetAnnotations())
			if !sameMetadata {
				t.notifySecrets(kind.String() + "/" + mirror.Either(before, after).GetName())
			}
		},
	})
	t.kinds[kind] = owners
	if t.ctx.Err() == nil {
		ctx, cancel := context.WithCancel(t.ctx)
		t.running.Go(func() { owners.Run(ctx) })
		t.running.Go(func() {
			defer cancel()
			_ = wait.PollUntilContextCancel(ctx, unusedCheckInterval, false, func(context.Context) (bool, error) { return t.forgetIfUnused(kind), nil })
		})
	}
	return owners
}

// forgetIfUnused removes a kind that no Secret refers to, and reports whether it did.
func (t *Tracker) forgetIfUnused(kind schema.GroupKind) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	unused := len(t.secretsByOwner.Get(kind.String())) == 0
	if unused {
		delete(t.kinds, kind)
	}
	return unused
}

func (t *Tracker) notifySecrets(owner string) {
	for _, secret := range t.secretsByOwner.Get(owner) {
		t.onChange(client.ObjectKeyFromObject(secret))
	}
}
