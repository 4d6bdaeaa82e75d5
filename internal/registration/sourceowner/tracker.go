package sourceowner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube"
	"kubeferry.dev/kubeferry/internal/kube/mirror"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/internal/registration"
)

// rediscover is the pause before a kind that is not served is asked for again.
const rediscover = 15 * time.Second

// Tracker watches the metadata of each kind of owner, from the first time that one is asked for.
type Tracker struct {
	api        *kube.API
	namespaces []string
	// dependants indexes the Secrets by their owners' kind, and by kind and name.
	dependants *mirror.Index
	changed    func(source types.NamespacedName)

	stopped context.Context //nolint:containedctx // Watches start on demand, and all end with Start.
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	kinds map[schema.GroupKind]*watched
}

// watched is one kind. Its fields are guarded by the Tracker's lock.
type watched struct {
	// err is why there is no mirror.
	err        error
	mirror     *mirror.Mirror
	namespaced bool
}

// NewTracker returns a Tracker for the Secrets in a mirror that is not running yet.
// namespaces is --watch-namespaces. changed is called with each Secret whose owner may have changed.
func NewTracker(api *kube.API, secrets *mirror.Mirror, namespaces []string, changed func(source types.NamespacedName)) *Tracker {
	t := &Tracker{api: api, namespaces: namespaces, changed: changed, kinds: map[schema.GroupKind]*watched{}}
	t.stopped, t.stop = context.WithCancel(context.Background())
	t.dependants = secrets.AddIndex(func(secret client.Object) (values []string) {
		for _, ref := range registration.OwnerRefs(secret) {
			values = append(values, ref.String(), ref.String()+"/"+ref.Name)
		}
		return values
	})
	return t
}

// Start returns when ctx has ended, and all watches with it.
func (t *Tracker) Start(ctx context.Context) error {
	<-ctx.Done()
	t.mu.Lock()
	t.stop()
	t.mu.Unlock()
	t.running.Wait()
	return nil
}

// Of returns what is known of a Secret's owner now. It does not wait.
func (t *Tracker) Of(secret metav1.Object) registration.Owner {
	return first(secret, func(ref registration.OwnerRef) (metav1.Object, error) {
		w := t.watch(ref.GroupKind)
		if errors.Is(w.err, kube.ErrNotServed) {
			return nil, nil
		} else if w.err != nil {
			return nil, w.err
		}
		key := types.NamespacedName{Name: ref.Name}
		if w.namespaced {
			key.Namespace = secret.GetNamespace()
		}
		return w.mirror.Get(key), w.mirror.Complete(key.Namespace)
	})
}

func (t *Tracker) watch(kind schema.GroupKind) watched {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.kinds[kind] == nil {
		t.kinds[kind] = &watched{err: refusal.New(v1alpha1.ReasonPending, "%s has not been read yet", kind)}
		if t.stopped.Err() == nil {
			t.running.Go(func() { t.follow(t.stopped, kind) })
		}
	}
	return *t.kinds[kind]
}

// follow keeps a mirror of the kind for as long as a Secret refers to it, through its coming, going and changing version.
func (t *Tracker) follow(ctx context.Context, kind schema.GroupKind) {
	for ctx.Err() == nil {
		asking, cancel := context.WithTimeout(ctx, mirror.RequestTimeout)
		served, err := t.api.Discover(asking, kind.WithVersion(""))
		cancel()
		pause := rediscover
		if err == nil {
			pause = time.Second
			t.run(ctx, served)
		} else {
			t.publish(kind, watched{err: err})
		}

		t.mu.Lock()
		unused := len(t.dependants.Get(kind.String())) == 0
		if unused {
			delete(t.kinds, kind)
		}
		t.mu.Unlock()
		if unused {
			return
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// run returns when the server no longer has that version of the kind, or no Secret refers to it.
func (t *Tracker) run(ctx context.Context, kind kube.Kind) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	opts := mirror.Options{MetadataOnly: true, Keep: func(client.Object) bool { return false }}
	anywhere := metav1.NamespaceAll
	if kind.Namespaced && len(t.namespaces) > 0 {
		opts.Namespaces, anywhere = t.namespaces, t.namespaces[0]
	}
	m := mirror.New(kind.Client, kind.GroupVersionKind, opts)
	m.OnState(func() {
		t.announce(kind.GroupKind().String())
		if apierrors.IsNotFound(m.Complete(anywhere)) {
			cancel()
		}
	})
	m.OnChange(func(before, after client.Object) {
		if before == nil || after == nil || before.GetUID() != after.GetUID() ||
			!maps.Equal(before.GetLabels(), after.GetLabels()) || !maps.Equal(before.GetAnnotations(), after.GetAnnotations()) {
			t.announce(kind.GroupKind().String() + "/" + mirror.Either(before, after).GetName())
		}
	})
	t.publish(kind.GroupKind(), watched{mirror: m, namespaced: kind.Namespaced})
	t.running.Go(func() {
		_ = wait.PollUntilContextCancel(ctx, rediscover, false, func(context.Context) (bool, error) {
			return len(t.dependants.Get(kind.GroupKind().String())) == 0, nil
		})
		cancel()
	})
	m.Run(ctx)
	t.publish(kind.GroupKind(), watched{err: fmt.Errorf("%s is not being watched just now", kind.GroupKind())})
}

func (t *Tracker) publish(kind schema.GroupKind, w watched) {
	t.mu.Lock()
	*t.kinds[kind] = w
	t.mu.Unlock()
	t.announce(kind.String())
}

func (t *Tracker) announce(value string) {
	for _, secret := range t.dependants.Get(value) {
		t.changed(client.ObjectKeyFromObject(secret))
	}
}
