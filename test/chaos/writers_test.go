package chaos

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

const (
	// rivalRevision is the value that the rival gives to the label "revision".
	rivalRevision = "rival"
	// minUndone is enough undone repairs for the operator to start pausing between them.
	minUndone = 5
	// maxUndone allows for a few quick repairs after each edit of an output, and then for ever longer pauses.
	maxUndone = 30
)

// contested has a cluster Secret, a copy on the hub, a copy in another cluster, and an output of the agent in each direction.
var contested = []objectKey{
	{hub, kindSecret, "argocd", "cluster-east"},
	{hub, kindSecret, team(1), "registry"},
	{east, kindSecret, team(1), "registry"},
	{west, kindConfigMap, "shop", "prices"},
	{hub, kindConfigMap, "edge-west", "reports.daily"},
}

// undoRepairs runs a rival controller, which changes a label of some outputs again each time that it is repaired.
func undoRepairs(env *testEnv, first, second func()) {
	env.monitor.allowLabel("revision", rivalRevision)
	ctx, stop := context.WithCancel(env.t.Context())
	var rival sync.WaitGroup
	defer rival.Wait()
	defer stop()

	undone := make([]atomic.Int32, len(contested))
	for i, id := range contested {
		c := env.clusters[id.cluster].Client
		changes, err := c.Watch(ctx, watchedKinds[id.kind](), client.InNamespace(id.namespace), client.MatchingFields{"metadata.name": id.name})
		require.NoError(env.t, err)
		rival.Go(func() {
			for event := range changes.ResultChan() {
				if obj, ok := event.Object.(client.Object); ok && obj.GetLabels()["revision"] != rivalRevision {
					obj.SetLabels(with(obj.GetLabels(), values{"revision": rivalRevision}))
					if c.Update(env.t.Context(), obj) == nil {
						undone[i].Add(1)
					}
				}
			}
		})
	}
	first()
	second()
	for i, id := range contested {
		env.await("the rival to undo the repairs of "+id.String(), func() bool { return undone[i].Load() >= minUndone })
	}
	time.Sleep(faultDuration)
	for i, id := range contested {
		assert.LessOrEqual(env.t, int(undone[i].Load()), maxUndone, "repairs of %s", id)
	}
}

// replaceMarkers takes either kubeferry's labels or all annotations off each output, as a tool that replaces a whole map
// does. It leaves the other labels, which the monitor would miss.
func replaceMarkers(env *testEnv, first, second func()) {
	patches := []string{
		fmt.Sprintf(`{"metadata": {"labels": {%q: null, %q: null}}}`, v1alpha1.LabelInstallation, v1alpha1.LabelOutput),
		`{"metadata": {"annotations": null}}`,
	}
	first()
	var replaced []objectKey
	for _, id := range sortedKeys(env.expectedOutputs(env.state)) {
		obj, patch := id.object(), patches[env.random.IntN(len(patches))]
		err := env.clusters[id.cluster].Client.Patch(env.t.Context(), obj, client.RawPatch(client.Merge.Type(), []byte(patch)))
		require.NoError(env.t, client.IgnoreNotFound(err)) // The operator may not have made it yet.
		if err == nil {
			require.False(env.t, hasMarkers(obj))
			replaced = append(replaced, id)
		}
	}
	require.NotEmpty(env.t, replaced)
	// The operator deletes nothing that lacks a marker, so the other edits must wait.
	for _, id := range replaced {
		env.await("the markers of "+id.String(), func() bool {
			obj := id.object()
			require.NoError(env.t, env.clusters[id.cluster].Client.Get(env.t.Context(), client.ObjectKeyFromObject(obj), obj))
			return hasMarkers(obj)
		})
	}
	second()
}

func hasMarkers(obj client.Object) bool {
	return obj.GetLabels()[v1alpha1.LabelInstallation] != "" && obj.GetAnnotations()[v1alpha1.AnnotationOwner] != ""
}
