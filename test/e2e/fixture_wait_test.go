package e2e

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

const (
	// patience is generous, because other tests may be starting control planes on the same two cores.
	patience     = 90 * time.Second
	pollInterval = 200 * time.Millisecond
)

// eventually ends the test unless all the assertions of check come to hold at once.
func (s *scene) eventually(check func(*assert.CollectT)) {
	s.t.Helper()
	require.EventuallyWithT(s.t, check, patience, pollInterval)
}

// awaitSecret waits for a Secret that passes every check.
func (s *scene) awaitSecret(namespace, name string, checks ...func(*assert.CollectT, *corev1.Secret)) (secret *corev1.Secret) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		secret = &corev1.Secret{}
		require.NoError(c, s.hub.Client.Get(s.t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, secret))
		for _, check := range checks {
			check(c, secret)
		}
	})
	return secret
}

func (s *scene) awaitGone(objects ...client.Object) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		for _, object := range objects {
			_, err := s.current(object)
			assert.True(c, apierrors.IsNotFound(err), "%s is not gone (%v)", keyOf(object), err)
		}
	})
}

// assertUntouched checks that nothing has written to the objects since they were read.
func (s *scene) assertUntouched(objects ...client.Object) {
	s.t.Helper()
	for _, object := range objects {
		current, err := s.current(object)
		if assert.NoError(s.t, err) && current.GetResourceVersion() != object.GetResourceVersion() {
			assert.Equal(s.t, object, current, "%s was written to", keyOf(object))
		}
	}
}

// current reads an object again, and leaves the argument as it is.
func (s *scene) current(object client.Object) (client.Object, error) {
	current, _ := object.DeepCopyObject().(client.Object)
	return current, s.hub.Client.Get(s.t.Context(), client.ObjectKeyFromObject(object), current)
}

// awaitEvent waits for an Event about an object.
func (s *scene) awaitEvent(about client.Object, reason v1alpha1.Reason) (event eventsv1.Event) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		events, err := s.events(about)
		require.NoError(c, err)
		require.Contains(c, events, reason)
		event = events[reason]
	})
	return event
}

// events returns an object's last Event of each reason.
func (s *scene) events(about client.Object) (map[v1alpha1.Reason]eventsv1.Event, error) {
	var list eventsv1.EventList
	err := s.hub.Client.List(s.t.Context(), &list,
		client.InNamespace(about.GetNamespace()), client.MatchingFields{"regarding.uid": string(about.GetUID())})
	events := map[v1alpha1.Reason]eventsv1.Event{}
	for _, event := range list.Items {
		events[v1alpha1.Reason(event.Reason)] = event
	}
	return events, err
}

// catchUp returns when the operator has seen all that happened before the call, and has had its chance
// to act. It is how a test shows that something does not happen: the operator's watches are ordered,
// so it registers an unrelated cluster, changes it, and waits until both are reported.
func (s *scene) catchUp() {
	s.t.Helper()
	witness := newSceneOn(s.t, s.hub, s.operator)
	r := witness.register(``)
	witness.rewrite(r.source, r.cluster.withNewToken().String())
	witness.awaitEntry(r.sync, r.source, v1alpha1.ReasonRegistered)
}
