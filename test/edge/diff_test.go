package edge

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/explain"
)

func TestDiff(t *testing.T) {
	t.Parallel()
	env := newSyncedEnv(t, "diff", `upSyncNamespace: edge-diff, upSyncedResources: [{kind: Secret, namespace: $name, name: "*"}],
		downSyncedResources: [{kind: ConfigMap, namespace: $name, matchLabels: {tier: edge}}, {kind: ConfigMap, namespace: $name, name: pinned, prune: false}]`)
	dropped, added, edited, pinned := env.configMap("dropped"), env.configMap("added"), env.configMap("edited"), env.configMap("pinned")
	env.hub.create(dropped, `metadata: {labels: {tier: edge}}`)
	env.hub.create(added, `metadata: {labels: {ring: one}}`)
	env.hub.create(edited, `metadata: {labels: {tier: edge, ring: one}}`)
	env.hub.create(pinned, ``)
	env.edge.await(dropped, edited, pinned)
	env.edge.create(env.ref("v1", "Secret", "report"), ``)
	upsynced := ref{"v1", "Secret", "edge-diff", "diff.report"}
	env.hub.await(upsynced)

	manifest := fmt.Sprintf(`
apiVersion: %s
kind: EdgeSyncConfig
metadata: {name: diff}
spec:
  downSyncedResources: [{kind: ConfigMap, namespace: diff, matchLabels: {ring: one}}]
  upSyncedResources: [{kind: Secret, namespace: diff, name: other}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: diff, name: edited}, data: {a: b}}
`, v1alpha1.GroupVersion)
	stdout, stderr, err := env.kubeferry("diff", "-o", "json", "-f", env.write("edit.yaml", []byte(manifest)))
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit)
	require.Equal(t, 1, exit.ExitCode(), stderr)
	var diff explain.Diff
	require.NoError(t, json.Unmarshal([]byte(stdout), &diff))
	var foretold []string
	for _, c := range diff.Changes {
		foretold = append(foretold, fmt.Sprintf("%s %s in %s", c.Action, c.Name, c.Cluster))
	}
	assert.Equal(t, []string{"create added in diff", "delete dropped in diff", "change edited in diff", "delete diff.report in in-cluster"}, foretold)
	assert.Contains(t, strings.Join(diff.Notes, "\n"), "edge diff is not read")

	env.hub.apply(manifest)
	env.edge.await(added)
	env.edge.awaitField(edited, "data.a", "b")
	env.edge.awaitGone(dropped)
	env.hub.awaitGone(upsynced)
	env.awaitHeartbeats(2)
	env.edge.get(pinned)
}
