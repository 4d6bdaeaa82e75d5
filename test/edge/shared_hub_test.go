package edge

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestTwoEdgesShareAHub(t *testing.T) {
	t.Parallel()
	east, west := newEnv(t, "east", sharedEdge), newEnv(t, "west", minimalEdge)
	report := ref{"shared.test/v1", "PolicyReport", "default", "audit"}
	upsynced := func(env *edgeEnv) ref { return report.renamed("edge-"+env.name, "default.audit") }
	east.hub.apply(crdManifest("PolicyReport", "policyreports.shared.test", "v1"))
	for _, env := range []*edgeEnv{east, west} {
		env.register() // It makes the config, with an upSyncNamespace.
		env.setSpec(`downSyncedResources: [{group: apiextensions.k8s.io, kind: CustomResourceDefinition, name: policyreports.shared.test}],
			upSyncedResources: [{group: shared.test, kind: PolicyReport, namespace: "*", name: "*"}]`)
		env.connect()
		env.edge.create(report, `site: `+env.name)
	}

	t.Run("reports of one name stay apart, and one command lists them", func(t *testing.T) {
		for _, env := range []*edgeEnv{east.forSubtest(t), west.forSubtest(t)} {
			env.hub.awaitField(upsynced(env), "site", env.name)
			env.awaitCounts(1, 1)
			env.assertNothingForbidden()
		}
		table, err := hub.Kubectl(t.Context(), "get", "policyreports.shared.test", "-A", "-L", "kubeferry.dev/edge")
		require.NoError(t, err)
		assert.Regexp(t, `edge-east +default.audit +\S+ +east\nedge-west +default.audit +\S+ +west\n`, table)
	})

	t.Run("neither can read or write the other's", func(t *testing.T) {
		for env, other := range map[*edgeEnv]*edgeEnv{east.forSubtest(t): west, west.forSubtest(t): east} {
			ctx, c := t.Context(), env.agentHubClient()
			own, theirs, config := upsynced(env).object(t, ``), env.hub.get(upsynced(other)), env.hub.get(other.config())
			require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(own), own))
			all := &unstructured.UnstructuredList{}
			all.SetGroupVersionKind(own.GroupVersionKind())
			for attempt, err := range map[string]error{
				"read its report":      c.Get(ctx, client.ObjectKeyFromObject(theirs), theirs.DeepCopy()),
				"list all reports":     c.List(ctx, all),
				"change its report":    c.Update(ctx, theirs.DeepCopy()),
				"delete its report":    c.Delete(ctx, theirs.DeepCopy()),
				"add a report":         c.Create(ctx, report.renamed(theirs.GetNamespace(), "added").object(t, ``)),
				"read its config":      c.Get(ctx, client.ObjectKeyFromObject(config), config.DeepCopy()),
				"write its status":     c.Status().Update(ctx, config.DeepCopy()),
				"read its token":       c.Get(ctx, client.ObjectKey{Namespace: "kubeferry-edges", Name: other.name + "-token"}, &corev1.Secret{}),
				"widen its own config": c.Update(ctx, env.hub.get(env.config())),
			} {
				assert.True(t, apierrors.IsForbidden(err), "%s can %s: %v", env.name, attempt, err)
			}
		}
	})

	t.Run("a deletion on one edge leaves the other's report", func(t *testing.T) {
		env := east.forSubtest(t)
		env.edge.delete(report)
		env.hub.awaitGone(upsynced(east))
		env.hub.get(upsynced(west))
	})

	t.Run("a kind that is removed from the config is pruned, even after the RBAC is narrowed", func(t *testing.T) {
		env := west.forSubtest(t)
		require.NoError(t, env.agent().Stop())
		env.setSpec(`upSyncedResources: []`)
		env.register()
		env.startAgent()
		env.hub.awaitGone(upsynced(west))
	})
}
