package e2e

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/test/testbed"
)

// copyHub is for the tests that restart an operator with other flags, and leave copies behind that wait for an hour.
var (
	copyHub = share(func(ctx context.Context) (*testbed.Hub, error) {
		return testbed.StartHub(ctx, testbed.Options{})
	}, (*testbed.Hub).Close)

	copyHubLock sync.Mutex
)

// newCopyEnv reserves copyHub until the test ends, and starts an operator that obeys annotations.
func newCopyEnv(t *testing.T) dialectEnv {
	t.Helper()
	hub := copyHub.get(t)
	copyHubLock.Lock()
	t.Cleanup(copyHubLock.Unlock)
	return newDialectEnv(t, hub, hub.NewOperator(t, testbed.OperatorOptions{Flags: fleetOperatorFlags}))
}

// startOperator starts another operator, which trusts env.argocdNS, so that awaitReplicationSync works, and what the flags say.
func (env *testEnv) startOperator(flags ...string) *testbed.Operator {
	env.t.Helper()
	return env.hub.NewOperator(env.t, testbed.OperatorOptions{Flags: append([]string{"--probe-interval=1s", "--argocd-namespace=" + env.argocdNS}, flags...)})
}

// joinFleet makes a cluster a member of the hub's fleet until the test ends, and returns its name and its cluster Secret.
func (env *testEnv) joinFleet(cluster *testbed.Cluster) (string, *corev1.Secret) {
	env.t.Helper()
	name := uniqueName("member")
	secret := fleetEnv{testEnv: env}.createClusterSecret(testbed.OperatorNamespace, name, parseKubeconfig(env.t, cluster.TokenKubeconfig()), nil)
	env.t.Cleanup(func() {
		assert.NoError(env.t, client.IgnoreNotFound(env.hub.Client.Delete(context.WithoutCancel(env.t.Context()), secret)))
	})
	return name, secret
}

// editCopyMark changes what a copy's markers say, and brings the copy up to date.
func (env *testEnv) editCopyMark(replica *corev1.Secret, edit func(*ownership.Mark)) {
	env.t.Helper()
	require.NoError(env.t, env.hub.Client.Get(env.t.Context(), client.ObjectKeyFromObject(replica), replica))
	mark, marked := ownership.Read(replica)
	require.True(env.t, marked)
	edit(&mark)
	mark.Stamp(replica)
	require.NoError(env.t, env.hub.Client.Update(env.t.Context(), replica))
}

// withoutNotes leaves a mark as the first release wrote it.
func withoutNotes(mark *ownership.Mark) { mark.Notes = ownership.Notes{} }

// createAgain deletes objects, and creates them as they were.
func (env *testEnv) createAgain(objects ...client.Object) {
	env.t.Helper()
	for _, object := range objects {
		require.NoError(env.t, client.IgnoreNotFound(env.hub.Client.Delete(env.t.Context(), object)))
		object.SetUID("")
		object.SetResourceVersion("")
		object.SetManagedFields(nil)
		object.SetCreationTimestamp(metav1.Time{})
		env.create(object)
	}
}

// restoreCopies replaces copies with those of a backup that was taken a day ago.
func (env *testEnv) restoreCopies(copies ...*corev1.Secret) {
	env.t.Helper()
	for _, replica := range copies {
		env.editCopyMark(replica, func(mark *ownership.Mark) { mark.At.Time = mark.At.Add(-24 * time.Hour) })
		env.createAgain(replica)
	}
}

// awaitCopyDeadline waits until a copy is due to be deleted after about this long, and checks that it is otherwise as it was.
func (env *testEnv) awaitCopyDeadline(replica *corev1.Secret, after time.Duration) {
	env.t.Helper()
	var current corev1.Secret
	var err error
	env.eventually(func(c *assert.CollectT) {
		if err = env.hub.Client.Get(env.t.Context(), client.ObjectKeyFromObject(replica), &current); err == nil {
			assert.Contains(c, current.Annotations, v1alpha1.AnnotationDeleteAfter)
		}
	})
	require.NoError(env.t, err)
	mark, _ := ownership.Read(&current)
	assert.WithinDuration(env.t, time.Now().Add(after), mark.DeleteAfter, 90*time.Second, keyOf(replica))
	env.assertSecretKept(replica)
}

// awaitNoCopyDeadline waits until a copy is no longer due to be deleted, and checks that it is otherwise as it was.
func (env *testEnv) awaitNoCopyDeadline(replica *corev1.Secret) {
	env.t.Helper()
	env.awaitSecret(replica.Namespace, replica.Name, func(c *assert.CollectT, current *corev1.Secret) {
		assert.NotContains(c, current.Annotations, v1alpha1.AnnotationDeleteAfter)
	})
	env.assertSecretKept(replica)
}
