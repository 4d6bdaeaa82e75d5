package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

func TestCopiesBetweenTwoHubsTakeNoSource(t *testing.T) {
	t.Parallel()
	east := newCopyEnv(t).testEnv
	hub := lockExclusiveHub(t)
	west := newEnvOn(t, hub, hub.NewOperator(t, testbed.OperatorOptions{Flags: operatorFlags}))
	west.ns = east.ns
	west.create(newNamespace(west.ns, nil))
	toWest, _ := east.joinFleet(west.hub.Cluster)
	toEast, _ := west.joinFleet(east.hub.Cluster)
	const spec = `{source: {name: %s}, targets: [{clusters: {names: [%s]}}], adopt: true, suspend: %t}`

	// Both rules exist before either writes.
	inEast, inWest := east.createSecret("both"), west.createSecret("both")
	fromWest := west.createPushRule(spec, "both", toEast, true)
	fromEast := east.createPushRule(spec, "both", toWest, false)
	east.awaitRuleCounts(fromEast, 1, 0)
	west.patch(fromWest, `spec: {suspend: false}`)
	west.awaitRuleReason(fromWest, v1alpha1.ReasonConflict, "source")
	east.delete(fromEast)
	east.assertUnchanged(inEast)
	west.assertUnchanged(inWest)
	require.False(t, t.Failed())

	// One hub adopts the Secret before it becomes the other's source.
	inEast, inWest = east.createSecret("first"), west.createSecret("first")
	fromEast = east.createPushRule(spec, "first", toWest, false)
	adopted := west.awaitCopy(inEast, west.ns, "first")
	west.awaitRuleReason(west.createPushRule(spec, "first", toEast, true), v1alpha1.ReasonSuspended)
	east.delete(fromEast)
	west.awaitSecret(west.ns, "first", func(c *assert.CollectT, released *corev1.Secret) { assert.Empty(c, released.Labels) })
	assert.Equal(t, inWest.UID, adopted.UID)
	west.assertSecretKept(adopted)
	east.assertUnchanged(inEast)
}
