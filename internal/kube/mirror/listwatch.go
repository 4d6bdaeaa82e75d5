package mirror

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// pageSize bounds what is in memory untrimmed, where a server cannot stream its lists.
	pageSize = 100
	// recovered is how long a list must have held, for the failures before it to be forgotten.
	recovered = 3 * time.Second
)

// run lists and watches, and again whenever a watch cannot be resumed. A reflector's own loop
// would do, but for its pause: that grows with each outage, whatever success came in between.
func (s *scope) run(ctx context.Context) {
	// Complete carries the failures to whoever they matter to; the reflector would log each retry.
	ctx = logr.NewContext(ctx, logr.Discard())
	lw := &cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}
	pause := backoff(20 * time.Second)
	for ctx.Err() == nil {
		// The reflector's pause is for a server that is down or busy. It is short, as a shutdown may have to sit it out.
		reflector := cache.NewReflectorWithOptions(lw, s.mirror.newObject(), s, cache.ReflectorOptions{Name: s.mirror.kind.Kind, Backoff: backoff(3 * time.Second)})
		s.listedAt = time.Time{}
		_ = reflector.ListAndWatchWithContext(ctx)
		if !s.listedAt.IsZero() && time.Since(s.listedAt) > recovered {
			pause = backoff(pause.Cap)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause.Step()):
		}
	}
}

func backoff(limit time.Duration) *wait.Backoff {
	return &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 8, Cap: limit}
}

func (s *scope) options(raw metav1.ListOptions) *client.ListOptions {
	return &client.ListOptions{
		Namespace: s.namespace, LabelSelector: s.mirror.opts.Selector, FieldSelector: s.mirror.opts.Fields,
		Limit: raw.Limit, Continue: raw.Continue, Raw: &raw,
	}
}

func (s *scope) list(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
	bounded, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// Asked for a version, a server may ignore the limit and send everything at once.
	raw.ResourceVersion, raw.ResourceVersionMatch, raw.Limit = "", "", pageSize
	page := s.mirror.newList()
	if err := s.mirror.client.List(bounded, page, s.options(raw)); err != nil {
		s.report(ctx, err)
		return nil, err
	}
	s.hear()
	return page, meta.EachListItem(page, func(item runtime.Object) error {
		if obj, ok := item.(client.Object); ok {
			s.mirror.trim(obj)
		}
		return nil
	})
}

func (s *scope) watch(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
	streamsList := raw.SendInitialEvents != nil

	source, err := s.mirror.client.Watch(ctx, s.mirror.newList(), s.options(raw))
	if err != nil {
		// A server that cannot stream lists says so, and is then asked for a plain one.
		if !streamsList || !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) {
			s.report(ctx, err)
		}
		return nil, err
	}
	// Opening is not hearing: a stuck proxy passes the headers too.
	if !streamsList {
		s.report(ctx, nil)
	}

	events := make(chan watch.Event)
	relay := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer source.Stop()
		for {
			select {
			case event, open := <-source.ResultChan():
				if !open {
					return
				}
				s.inspect(ctx, event, streamsList)
				select {
				case events <- event:
				case <-relay.StopChan():
					return
				}
			case <-relay.StopChan():
				return
			}
		}
	}()
	return relay, nil
}

// inspect takes note of an event on its way to the reflector, and trims it.
func (s *scope) inspect(ctx context.Context, event watch.Event, streamsList bool) {
	s.hear()
	if event.Type == watch.Error && !streamsList {
		s.report(ctx, apierrors.FromObject(event.Object))
	}
	if obj, ok := event.Object.(client.Object); ok && event.Type != watch.Bookmark {
		s.mirror.trim(obj)
	}
}

func (s *scope) hear() {
	s.heard.Store(new(time.Now()))
}
