package edge

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestRivalThatUndoesRepairs(t *testing.T) {
	t.Parallel()
	env := newSyncedEnv(t, "rival", `downSyncedResources: [{group: admissionregistration.k8s.io, kind: ValidatingWebhookConfiguration, name: $name}]`)
	webhooks := ref{"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", env.name}
	// The webhook has no rules, so it is never called.
	env.hub.create(webhooks, `webhooks: [{name: rival.example.com, failurePolicy: Ignore, sideEffects: None, admissionReviewVersions: [v1],
		clientConfig: {url: "https://127.0.0.1:1"}}]`)
	wanted := field(env.edge.await(webhooks), "webhooks")

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	changes, err := sharedEdge.Client.Watch(ctx, &admissionv1.ValidatingWebhookConfigurationList{}, client.MatchingFields{"metadata.name": env.name})
	require.NoError(t, err)
	var undone atomic.Int32
	var rival sync.WaitGroup
	rival.Go(func() {
		for event := range changes.ResultChan() {
			if config, ok := event.Object.(*admissionv1.ValidatingWebhookConfiguration); ok && *config.Webhooks[0].FailurePolicy != admissionv1.Fail {
				config.Webhooks[0].FailurePolicy = new(admissionv1.Fail)
				if sharedEdge.Client.Update(t.Context(), config) == nil {
					undone.Add(1)
				}
			}
		}
	})
	env.awaitProblem(env.name, v1alpha1.ReasonConflict, "each time that it is repaired")
	assert.LessOrEqual(t, undone.Load(), int32(15))

	stop()
	rival.Wait()
	env.edge.awaitField(webhooks, "webhooks", wanted)
	env.awaitReady()
}
