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
	// pageSize limits how many untrimmed objects are in memory at once, if the server cannot stream lists.
	pageSize = 100
	// resetBackoffAfter is how long a watch must last after its list for the backoff to be reset.
	resetBackoffAfter = 3 * time.Second
	// maxRelistDelay is the longest wait before listing again.
	maxRelistDelay = 20 * time.Second
	// maxReflectorDelay is the longest wait of the reflector itself, while the server is down or busy. It is short, because a shutdown may have to wait for it.
	maxReflectorDelay = 3 * time.Second
)

// run lists and watches, and lists again whenever a watch cannot be resumed. It does not use
// Reflector.Run, whose backoff grows with each outage even if the watch recovered in between.
func (s *scope) run(ctx context.Context) {
	// The reflector would log each retry. Callers get the failures from Complete instead.
	ctx = logr.NewContext(ctx, logr.Discard())
	lw := &cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}
	delay := newBackoff(maxRelistDelay)
	for ctx.Err() == nil {
		reflector := cache.NewReflectorWithOptions(lw, s.mirror.newObject(), s, cache.ReflectorOptions{Name: s.mirror.kind.Kind, Backoff: newBackoff(maxReflectorDelay)})
		reflector.WatchListPageSize = pageSize
		// A list with an older resource version than this one shows that etcd was restored.
		s.versionBeforeList = s.latestVersion()
		s.listedAt = time.Time{} // Replace sets it when the list succeeds.
		_ = reflector.ListAndWatchWithContext(ctx)
		if !s.listedAt.IsZero() && time.Since(s.listedAt) > resetBackoffAfter {
			delay = newBackoff(maxRelistDelay)
		}
		select {
		case <-ctx.Done():
		case <-time.After(delay.Step()):
		}
	}
}

func newBackoff(limit time.Duration) *wait.Backoff {
	return &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 8, Cap: limit}
}

func (s *scope) options(raw metav1.ListOptions) *client.ListOptions {
	return &client.ListOptions{
		Namespace: s.namespace, LabelSelector: s.mirror.opts.Selector, FieldSelector: s.mirror.opts.Fields,
		Limit: raw.Limit, Continue: raw.Continue, Raw: &raw,
	}
}

func (s *scope) list(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
	listCtx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// Ask for no resource version: with one, the server may ignore raw.Limit and send everything at once.
	// raw.Limit is 0 when the reflector falls back to one full list, after a page has expired. That is passed on too.
	raw.ResourceVersion, raw.ResourceVersionMatch = "", ""
	page := s.mirror.newList()
	if err := s.mirror.client.List(listCtx, page, s.options(raw)); err != nil {
		s.setErr(ctx, err)
		return nil, err
	}
	s.recordActivity()
	return page, meta.EachListItem(page, func(item runtime.Object) error {
		if obj, ok := item.(client.Object); ok {
			s.mirror.trim(obj)
		}
		return nil
	})
}

// watch opens a watch for the reflector, and passes each event through inspect.
//
// A watch that streams the list starts with all existing objects. If it fails, the reflector falls back to a plain list, and once
// all have arrived, Replace clears the scope's error. Any other watch follows a list, so the mirror is complete once it is open.
func (s *scope) watch(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
	streamsList := raw.SendInitialEvents != nil

	source, err := s.mirror.client.Watch(ctx, s.mirror.newList(), s.options(raw))
	if streamsList && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)) {
		return nil, err // The server cannot stream lists, which is no failure of the mirror.
	}
	if err != nil {
		s.setErr(ctx, err)
		return nil, err
	}
	if !streamsList {
		s.setErr(ctx, nil)
	}

	events := make(chan watch.Event)
	relay := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer source.Stop()
		for {
			select {
			case e, open := <-source.ResultChan():
				if !open {
					return
				}
				s.inspect(ctx, e, streamsList)
				select {
				case events <- e:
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

// inspect records an event's activity and error, and trims its object, before the reflector gets it.
func (s *scope) inspect(ctx context.Context, e watch.Event, streamsList bool) {
	s.recordActivity()
	if e.Type == watch.Error && !streamsList {
		s.setErr(ctx, apierrors.FromObject(e.Object))
	}
	if obj, ok := e.Object.(client.Object); ok && e.Type != watch.Bookmark {
		s.mirror.trim(obj)
	}
}

// recordActivity notes that the server has sent data. Opening a watch does not count, because a stuck proxy also returns headers.
func (s *scope) recordActivity() {
	s.lastActivity.Store(new(time.Now()))
}
