package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// The two operators differ in --argocd-namespace, so that an output shows which of them wrote it.
func TestOnlyTheLeaderWrites(t *testing.T) {
	t.Parallel()
	env := newPrivateEnv(t, testbed.Options{}, "--leader-elect", "--argocd-namespace=first")
	env.create(newNamespace("first", nil), newNamespace("second", nil))
	env.createKubeconfigSecret("a", fakeCluster())
	env.create(&v1alpha1.SecretSynchronizer{ObjectMeta: named(env.ns, "clusters")})
	env.awaitSecret("first", "cluster-a")

	env.hub.NewOperator(t, testbed.OperatorOptions{Flags: append([]string{"--leader-elect", "--argocd-namespace=second"}, operatorFlags...)})
	env.createKubeconfigSecret("b", fakeCluster())
	env.awaitSecret("first", "cluster-b")
	env.awaitRegistrationSync()
	assert.Empty(t, env.secretNames("second"))

	require.NoError(t, env.operator.Stop())
	env.createKubeconfigSecret("c", fakeCluster())
	env.awaitSecret("second", "cluster-c")

	requests, err := env.hub.Requests()
	require.NoError(t, err)
	assert.Empty(t, requests.Forbidden())
}
