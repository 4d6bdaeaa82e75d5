package e2e

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestRivalThatDeletesOutputs(t *testing.T) {
	t.Parallel()

	run(t, "a copy is made less and less often, and stays once the rival has stopped", func(t *testing.T, env *testEnv) {
		team := env.createNamespace("team")
		deleted, stop := env.deleteEverySecretIn(team)
		source := env.createSecret("db")
		rule := env.createPushRule(`{source: {name: db}, targets: [{namespace: %s}]}`, team)
		env.awaitRuleReason(rule, v1alpha1.ReasonConflict, "each time that it is made")
		assert.Equal(t, corev1.EventTypeWarning, env.awaitEvent(rule, v1alpha1.ReasonConflict).Type)
		assert.LessOrEqual(t, deleted.Load(), int32(15))

		stop()
		env.awaitCopy(source, team, "db")
		env.awaitRuleReason(rule, v1alpha1.ReasonReplicated)
	})

	runImport(t, "so is a token Secret, although it has a new token each time", func(t *testing.T, env *importEnv) {
		imp, secret := env.bootstrapAndImport()
		deleted, stop := env.deleteEverySecretIn(secret.Namespace, client.MatchingFields{"metadata.name": secret.Name})
		assert.Contains(t, env.awaitReason(imp, v1alpha1.ReasonConflict), "each time that it is made")
		assert.LessOrEqual(t, deleted.Load(), int32(15))

		stop()
		env.awaitImported(imp)
	})

	run(t, "and a cluster Secret", func(t *testing.T, env *testEnv) {
		r := env.register(``)
		deleted, stop := env.deleteEverySecretIn(env.argocdNS)
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonConflict)
		assert.LessOrEqual(t, deleted.Load(), int32(15))

		stop()
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered)
	})
}

// deleteEverySecretIn deletes each Secret that appears in a namespace, until stop is called or the test ends.
func (env *testEnv) deleteEverySecretIn(namespace string, only ...client.ListOption) (deleted *atomic.Int32, stop func()) {
	env.t.Helper()
	ctx, cancel := context.WithCancel(env.t.Context())
	secrets, err := env.hub.Client.Watch(ctx, &corev1.SecretList{}, append(only, client.InNamespace(namespace))...)
	require.NoError(env.t, err)
	deleted = new(atomic.Int32)
	var running sync.WaitGroup
	running.Go(func() {
		for event := range secrets.ResultChan() {
			if secret, ok := event.Object.(*corev1.Secret); ok && event.Type == watch.Added && env.hub.Client.Delete(env.t.Context(), secret) == nil {
				deleted.Add(1)
			}
		}
	})
	return deleted, func() {
		cancel()
		running.Wait()
	}
}
