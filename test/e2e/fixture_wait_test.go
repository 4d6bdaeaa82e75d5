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
	// waitTimeout allows for the operator's longest backoff, a minute, while other tests start control planes on the same
	// two cores.
	waitTimeout  = 3 * time.Minute
	pollInterval = 200 * time.Millisecond
)

// eventually retries check until all its assertions pass, and fails the test on timeout.
func (env *testEnv) eventually(check func(*assert.CollectT)) {
	env.t.Helper()
	require.EventuallyWithT(env.t, check, waitTimeout, pollInterval)
}

// assertMentions is for use within a wait. The reason alone does not identify a problem: an earlier one may have had the same.
func assertMentions(c *assert.CollectT, message string, subjects []string) {
	for _, subject := range subjects {
		assert.Contains(c, message, subject)
	}
}

// awaitSecret waits for a Secret that passes every check.
func (env *testEnv) awaitSecret(namespace, name string, checks ...func(*assert.CollectT, *corev1.Secret)) (secret *corev1.Secret) {
	env.t.Helper()
	env.eventually(func(c *assert.CollectT) {
		secret = &corev1.Secret{}
		require.NoError(c, env.hub.Client.Get(env.t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, secret))
		for _, check := range checks {
			check(c, secret)
		}
	})
	return secret
}

func (env *testEnv) awaitGone(objects ...client.Object) {
	env.t.Helper()
	env.eventually(func(c *assert.CollectT) {
		for _, object := range objects {
			_, err := env.current(object)
			assert.True(c, apierrors.IsNotFound(err), "%s is not gone (%v)", keyOf(object), err)
		}
	})
}

// assertUnchanged checks that nothing has written to the objects since they were read.
func (env *testEnv) assertUnchanged(objects ...client.Object) {
	env.t.Helper()
	for _, object := range objects {
		current, err := env.current(object)
		if assert.NoError(env.t, err) && current.GetResourceVersion() != object.GetResourceVersion() {
			assert.Equal(env.t, object, current, "%s was written to", keyOf(object))
		}
	}
}

// current reads an object again, and leaves the argument as it is.
func (env *testEnv) current(object client.Object) (client.Object, error) {
	current, _ := object.DeepCopyObject().(client.Object)
	return current, env.hub.Client.Get(env.t.Context(), client.ObjectKeyFromObject(object), current)
}

// awaitEvent waits for an Event about an object.
func (env *testEnv) awaitEvent(about client.Object, reason v1alpha1.Reason) (event eventsv1.Event) {
	env.t.Helper()
	env.eventually(func(c *assert.CollectT) {
		events, err := env.events(about)
		require.NoError(c, err)
		require.Contains(c, events, reason)
		event = events[reason]
	})
	return event
}

// events returns an object's last Event of each reason.
func (env *testEnv) events(about client.Object) (map[v1alpha1.Reason]eventsv1.Event, error) {
	var list eventsv1.EventList
	err := env.hub.Client.List(env.t.Context(), &list,
		client.InNamespace(about.GetNamespace()), client.MatchingFields{"regarding.uid": string(about.GetUID())})
	events := map[v1alpha1.Reason]eventsv1.Event{}
	for _, event := range list.Items {
		events[v1alpha1.Reason(event.Reason)] = event
	}
	return events, err
}

// awaitRegistrationSync returns once the operator has processed everything that happened before the call. Use it before
// asserting that something did not happen. It registers an unrelated cluster, changes it, and waits until both steps are
// reported, which is enough because watch events arrive in order.
func (env *testEnv) awaitRegistrationSync() {
	env.t.Helper()
	sentinel := newEnvOn(env.t, env.hub, env.operator)
	r := sentinel.register(``)
	sentinel.setKubeconfig(r.source, r.cluster.withNewToken().String())
	sentinel.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered)
}
