package install

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// checkSecondNameLeaves takes the cluster demo, which is the hub itself, out of the fleet.
func checkSecondNameLeaves(t *testing.T, hub *testbed.Hub) {
	const copied = "ConfigMap remote/proxy"
	awaitReady(t, hub)
	before := versions(t, hub)[copied]
	require.NotEmpty(t, before)

	kubectl(t, hub.Cluster, "delete", "-n", "platform", "secret/demo-kubeconfig")
	kubectl(t, hub.Cluster, "wait", "-n", "platform", "replicationconfig/proxy", "--timeout="+patience.String(),
		`--for=jsonpath={.status.conditions[0].reason}=`+string(v1alpha1.ReasonUnknownCluster))
	// A change of the source has every one of its copies looked at.
	team := versions(t, hub)["ConfigMap team/proxy"]
	kubectl(t, hub.Cluster, "label", "-n", "platform", "configmap/proxy", "changed=true")
	eventually(t, func(c *assert.CollectT) { assert.NotEqual(c, team, versions(c, hub)["ConfigMap team/proxy"]) })
	assert.Equal(t, before, versions(t, hub)[copied])

	kubectl(t, hub.Cluster, "patch", "-n", "platform", "replicationconfig/proxy", "--type=json", `--patch=[{"op": "remove", "path": "/spec/targets/1"}]`)
	eventually(t, func(c *assert.CollectT) { assert.NotContains(c, versions(c, hub), copied) })
}
