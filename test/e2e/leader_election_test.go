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
	s := newPrivateScene(t, testbed.Options{}, "--leader-elect", "--argocd-namespace=first")
	s.create(newNamespace("first", nil), newNamespace("second", nil))
	s.source("a", fakeCluster())
	s.create(&v1alpha1.SecretSynchronizer{ObjectMeta: named(s.home, "clusters")})
	s.awaitSecret("first", "cluster-a")

	s.hub.NewOperator(t, testbed.OperatorOptions{Flags: append([]string{"--leader-elect", "--argocd-namespace=second"}, sceneFlags...)})
	s.source("b", fakeCluster())
	s.awaitSecret("first", "cluster-b")
	s.catchUp()
	assert.Empty(t, s.secretNames("second"))

	require.NoError(t, s.operator.Stop())
	s.source("c", fakeCluster())
	s.awaitSecret("second", "cluster-c")

	requests, err := s.hub.Requests()
	require.NoError(t, err)
	assert.Empty(t, requests.Forbidden())
}
