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
	east, west := newSite(t, "east", shop), newSite(t, "west", depot)
	report := ref{"shared.test/v1", "PolicyReport", "default", "audit"}
	upsynced := func(s *site) ref { return report.at("edge-"+s.name, "default.audit") }
	east.hub.apply(crd("PolicyReport", "policyreports.shared.test", "v1"))
	for _, s := range []*site{east, west} {
		s.register() // It makes the config, with an upSyncNamespace.
		s.configure(`downSyncedResources: [{group: apiextensions.k8s.io, kind: CustomResourceDefinition, name: policyreports.shared.test}],
			upSyncedResources: [{group: shared.test, kind: PolicyReport, namespace: "*", name: "*"}]`)
		s.connect()
		s.edge.create(report, `site: `+s.name)
	}

	t.Run("reports of one name stay apart, and one command lists them", func(t *testing.T) {
		for _, s := range []*site{east.in(t), west.in(t)} {
			s.hub.awaitField(upsynced(s), "site", s.name)
			s.awaitCounts(1, 1)
			s.assertNothingForbidden()
		}
		table, err := hub.Kubectl(t.Context(), "get", "policyreports.shared.test", "-A", "-L", "kubeferry.dev/edge")
		require.NoError(t, err)
		assert.Regexp(t, `edge-east +default.audit +\S+ +east\nedge-west +default.audit +\S+ +west\n`, table)
	})

	t.Run("neither can read or write the other's", func(t *testing.T) {
		for s, other := range map[*site]*site{east.in(t): west, west.in(t): east} {
			ctx, c := t.Context(), s.asEdge()
			own, theirs, config := upsynced(s).with(t, ``), s.hub.get(upsynced(other)), s.hub.get(other.config())
			require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(own), own))
			all := &unstructured.UnstructuredList{}
			all.SetGroupVersionKind(own.GroupVersionKind())
			for attempt, err := range map[string]error{
				"read its report":      c.Get(ctx, client.ObjectKeyFromObject(theirs), theirs.DeepCopy()),
				"list all reports":     c.List(ctx, all),
				"change its report":    c.Update(ctx, theirs.DeepCopy()),
				"delete its report":    c.Delete(ctx, theirs.DeepCopy()),
				"add a report":         c.Create(ctx, report.at(theirs.GetNamespace(), "added").with(t, ``)),
				"read its config":      c.Get(ctx, client.ObjectKeyFromObject(config), config.DeepCopy()),
				"write its status":     c.Status().Update(ctx, config.DeepCopy()),
				"read its token":       c.Get(ctx, client.ObjectKey{Namespace: "kubeferry-edges", Name: other.name + "-token"}, &corev1.Secret{}),
				"widen its own config": c.Update(ctx, s.hub.get(s.config())),
			} {
				assert.True(t, apierrors.IsForbidden(err), "%s can %s: %v", s.name, attempt, err)
			}
		}
	})

	t.Run("a deletion on one edge leaves the other's report", func(t *testing.T) {
		s := east.in(t)
		s.edge.remove(report)
		s.hub.awaitGone(upsynced(east))
		s.hub.get(upsynced(west))
	})

	t.Run("a kind that is taken out of the config is cleared away, with the narrower rights", func(t *testing.T) {
		s := west.in(t)
		require.NoError(t, s.agent().Stop())
		s.configure(`upSyncedResources: []`)
		s.register()
		s.startAgent()
		s.hub.awaitGone(upsynced(west))
	})
}
