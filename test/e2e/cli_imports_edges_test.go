package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/edge"
	"kubeferry.dev/kubeferry/internal/explain"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

func TestCLIImportsAndEdges(t *testing.T) {
	t.Parallel()

	run(t, "an import has a row, and explain names the import of its Secret", func(t *testing.T, env *testEnv) {
		user := env.adminCLI()
		importOf := func(name, cluster string) *v1alpha1.ServiceAccountImport {
			return &v1alpha1.ServiceAccountImport{ObjectMeta: named(env.ns, name), Spec: v1alpha1.ServiceAccountImportSpec{
				ClusterName: cluster, Namespace: v1alpha1.NamespaceName(env.ns), Name: "lister",
			}}
		}
		good := importOf("good", v1alpha1.InCluster)
		env.create(&corev1.ServiceAccount{ObjectMeta: named(env.ns, "lister")}, good, importOf("lost", "nowhere"))
		env.eventually(func(c *assert.CollectT) {
			tables := user.succeeds("status", "-n", env.ns).stdout
			assert.Regexp(c, `/good +in-cluster +\S+/lister +True +Imported +in \w+\n`, tables)
			assert.Contains(c, tables, "/lost (UnknownCluster): ")
		})
		imports := user.status("-n", env.ns).Imports
		require.Len(t, imports, 2)
		assert.Equal(t, &explain.Ref{Kind: "Secret", Namespace: env.ns, Name: "good-token"}, imports[0].Secret)

		text := user.succeeds("explain", env.ns+"/good-token").stdout
		assert.Contains(t, text, "Origin: it is the Secret of ServiceAccountImport "+keyOf(good))
		assert.Regexp(t, `Imported: .* \(expiry: `, text)
	})

	// The test stands in for the agent, so that it can choose the heartbeat's age.
	run(t, "an edge has a row that goes stale, and its objects say where they come from", func(t *testing.T, env *testEnv) {
		user, config := env.adminCLI(), &v1alpha1.EdgeSyncConfig{ObjectMeta: named("", uniqueName("edge"))}
		env.create(config)
		assert.Regexp(t, config.Name+` +False +NotYetSeen +0 +0 +0 +<none>\n`, user.succeeds("status").stdout)
		setHeartbeat := func(age time.Duration) {
			config.Status = v1alpha1.EdgeSyncConfigStatus{DownSynced: 3, UpSynced: 2, LastSyncerHeartbeatTime: &metav1.Time{Time: time.Now().Add(-age)}}
			config.Status.ObservedGeneration = config.Generation
			config.Status.Conditions = []metav1.Condition{{
				Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: string(v1alpha1.ReasonSynced), LastTransitionTime: metav1.Now(),
			}}
			require.NoError(t, env.hub.Client.Status().Update(t.Context(), config))
		}
		setHeartbeat(0)
		assert.Regexp(t, config.Name+` +True +Synced +3 +2 +0 +\w+ ago\n`, user.succeeds("status").stdout)
		setHeartbeat(5 * time.Hour)
		assert.Contains(t, user.succeeds("status").stdout, "edge "+config.Name+" (Stale): the last heartbeat was 5h")
		assert.Contains(t, user.succeeds("status", "-o", "json").stdout, `"stale": true`)

		for kind, obj := range map[string]client.Object{
			"ConfigMap": &corev1.ConfigMap{ObjectMeta: named(env.ns, "shop.report")}, "LimitRange": &corev1.LimitRange{ObjectMeta: named(env.ns, "shop.report")},
		} {
			ownership.Mark{
				Installation: edge.Installation(config.Name), Output: v1alpha1.OutputUpSynced,
				Owner: ownership.OwnerOf(v1alpha1.KindEdgeSyncConfig, config), Source: types.NamespacedName{Namespace: "shop", Name: "report"},
			}.Stamp(obj)
			env.create(obj)
			text := user.succeeds("explain", "--kind", kind, keyOf(obj)).stdout
			assert.Contains(t, text, "Origin: it is upsynced from shop/report on edge "+config.Name)
			assert.Contains(t, text, "Stale: ")
			assert.NotContains(t, text, "installation")
		}
		assert.Contains(t, user.fails("explain", "--kind", "EdgeSyncConfig.kubeferry.dev", config.Name), "no edge has synced it")
		env.delete(config)
		assert.Contains(t, user.succeeds("explain", "--kind", "limitranges", env.ns+"/shop.report").stdout, "SourceGone: ")
	})
}
