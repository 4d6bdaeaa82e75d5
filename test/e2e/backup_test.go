package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/settings"
	"kubeferry.dev/kubeferry/internal/model/change"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/test/testbed"
)

// TestBackupPage takes one installation through the steps of docs/backup.md, from each hub to the next.
func TestBackupPage(t *testing.T) {
	t.Parallel()
	env := newBackupEnv(t)
	t.Log("Velero")
	env.restoreAsVelero()
	env.assertNothingLost()
	t.Log("clusterctl move")
	env.moveAsClusterctl()
	env.assertNothingLost()
	t.Log("etcd")
	env.restoreSnapshot()
	env.assertNothingLost()
}

// backupEnv has a Cluster API cluster that has been recreated once, and a Secret that is copied to it and within the hub.
// No rule has a grace period, so only the wait for a restore keeps an output whose rule or source is missing.
type backupEnv struct {
	*testEnv
	workload *testEnv
	// team is the namespace of the copy in workload.
	team string
	// logins are two kubeconfigs of workload, which take turns in a rotation.
	logins []kubeconfig
	flags  []string

	owner                                *unstructured.Unstructured
	kubeconfig, source                   *corev1.Secret
	sync                                 *v1alpha1.SecretSynchronizer
	rule                                 replicationRule
	clusterSecret, localCopy, remoteCopy *corev1.Secret
}

func newBackupEnv(t *testing.T) *backupEnv {
	cluster := sharedWorkload.get(t)
	env := &backupEnv{
		testEnv: newEnvOn(t, testbed.NewHub(t, testbed.Options{}), nil),
		logins:  []kubeconfig{parseKubeconfig(t, cluster.TokenKubeconfig()), parseKubeconfig(t, cluster.CertKubeconfig())},
		flags:   []string{"--trusted-namespaces=trusted-.*"},
	}
	env.grantRightToRead(clusterAPICluster)
	env.operator = env.startOperator(env.flags...)
	env.workload = fleetEnv{testEnv: env.testEnv}.on(cluster)
	env.team = env.workload.createNamespace("team")

	env.owner = env.createOwner(clusterAPICluster, "demo")
	env.patch(env.owner, `metadata: {labels: {env: prod}}`)
	env.kubeconfig = env.createOwnedSource("demo-kubeconfig", fakeCluster(), env.owner)
	env.patch(env.kubeconfig, `metadata: {labels: {cluster.x-k8s.io/cluster-name: demo}}`)
	env.sync = env.createSynchronizer(`{cluster: {name: "eu-{{ .Owner.Name }}", copyLabels: [env]}, deletion: {gracePeriod: 0s}}`)
	env.awaitClusterSecret("eu-demo")
	env.source = env.createSecret("db")
	env.rule = env.createPushRule(`{source: {name: db}, deletion: {gracePeriod: 0s},
		targets: [{name: db-copy}, {clusters: {matchLabels: {env: prod}}, namespace: %s}]}`, env.team)
	env.rotate() // This moves the cluster to its real address, which is a recreation.

	published := awaitObject(env.testEnv, testbed.OperatorNamespace, settings.Name, func(c *assert.CollectT, published *corev1.ConfigMap) {
		assert.NotEmpty(c, published.Data["instance-id"])
	})
	env.flags = append(env.flags, "--instance-id="+published.Data["instance-id"])
	return env
}

// restoreAsVelero restores everything into a new hub, and lets the operator act on each kind before the next one comes.
func (env *backupEnv) restoreAsVelero() {
	env.switchToNewHub()
	restore := func(objects ...client.Object) {
		for _, object := range objects {
			labels := map[string]string{"velero.io/backup-name": "daily", "velero.io/restore-name": "daily-1"}
			maps.Copy(labels, object.GetLabels())
			object.SetLabels(labels)
			object.SetOwnerReferences(nil)
			env.createAgain(object)
		}
	}
	restore(env.clusterSecret, env.localCopy)
	env.awaitOutputsWaiting()
	restore(env.kubeconfig, env.source)
	restore(env.rule, env.sync)
	env.awaitClusterStatus(env.sync, env.kubeconfig, v1alpha1.ReasonOwnerMissing)
	restore(env.owner)
}

// moveAsClusterctl copies all but Cluster API's objects to a new hub, and then creates those as `clusterctl move` does.
func (env *backupEnv) moveAsClusterctl() {
	old := env.testEnv
	env.switchToNewHub()
	env.createAgain(env.clusterSecret, env.localCopy, env.source)
	env.awaitOutputsWaiting()
	env.createAgain(env.rule, env.sync)
	env.awaitClusterStatus(env.sync, env.kubeconfig, v1alpha1.ReasonSourceGone)

	env.createAgain(env.owner)
	env.kubeconfig.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(env.owner, env.owner.GroupVersionKind())}
	env.createAgain(env.kubeconfig)
	old.delete(env.kubeconfig, env.owner)
}

// restoreSnapshot takes the hub back to before a rotation and a new rule.
func (env *backupEnv) restoreSnapshot() {
	require.NoError(env.t, env.hub.Backup(env.t.Context()))
	env.rotate()
	newer := env.createPushRule(`{source: {name: db}, deletion: {gracePeriod: 3h},
		targets: [{clusters: {names: [eu-demo]}, namespace: %s, name: newer}]}`, env.team)
	env.workload.awaitCopy(env.source, env.team, "newer")

	require.NoError(env.t, env.operator.Stop())
	require.NoError(env.t, env.hub.Restore(env.t.Context()))
	require.NoError(env.t, env.operator.Restart(env.t.Context()))
	newerCopy := env.workload.awaitSecret(env.team, "newer")
	env.workload.awaitCopyDeadline(newerCopy, 3*time.Hour)

	env.refresh(env.kubeconfig, env.source)
	env.createAgain(newer)
	env.workload.awaitCopy(env.source, env.team, "db")
	assert.Equal(env.t, newerCopy.UID, env.workload.awaitCopy(env.source, env.team, "newer").UID)
	slices.Reverse(env.logins) // The kubeconfig has gone back too.
}

// switchToNewHub stops the operator, reads the hub's objects a last time, and installs kubeferry with the same flags in
// a hub that has only their namespaces.
func (env *backupEnv) switchToNewHub() {
	require.NoError(env.t, env.operator.Stop())
	env.refresh(env.owner, env.kubeconfig, env.source, env.sync, env.rule, env.clusterSecret, env.localCopy)
	stopped := ownership.Mark{Written: ownership.Written{At: metav1.Now()}}

	next := *env.testEnv
	next.hub = testbed.NewHub(env.t, testbed.Options{})
	env.testEnv = &next
	env.grantRightToRead(clusterAPICluster)
	env.operator = env.startOperator(env.flags...)
	env.t.Cleanup(env.cleanUp)
	env.create(newNamespace(env.ns, nil), newNamespace(env.argocdNS, nil))
	// A real backup is more than a few seconds old.
	env.eventually(func(c *assert.CollectT) { assert.True(c, change.Restored(stopped, time.Now().Truncate(time.Second))) })
}

// refresh reads objects of the hub again.
func (env *backupEnv) refresh(objects ...client.Object) {
	for _, object := range objects {
		require.NoError(env.t, env.hub.Client.Get(env.t.Context(), client.ObjectKeyFromObject(object), object))
	}
}

func (env *backupEnv) awaitOutputsWaiting() {
	env.awaitCopyDeadline(env.clusterSecret, time.Hour)
	env.awaitCopyDeadline(env.localCopy, time.Hour)
	env.workload.awaitCopyDeadline(env.remoteCopy, time.Hour)
}

// rotate changes both sources, waits until the new values have arrived, and brings the outputs up to date.
func (env *backupEnv) rotate() {
	slices.Reverse(env.logins)
	env.setKubeconfig(env.kubeconfig, env.logins[0].String())
	env.rotateSecret(env.source)
	env.awaitClusterStatus(env.sync, env.kubeconfig, v1alpha1.ReasonRegistered)
	env.clusterSecret = env.awaitOutput("eu-demo", func(c *assert.CollectT, output *corev1.Secret) {
		assert.Equal(c, env.logins[0].Token != "", strings.Contains(string(output.Data["config"]), "bearerToken"), "it logs in with the token")
	})
	env.localCopy = env.awaitCopy(env.source, env.ns, "db-copy")
	env.remoteCopy = env.workload.awaitCopy(env.source, env.team, "db")
}

// assertNothingLost checks that a rotation arrives in the same outputs as before, and that the cluster is still the same.
func (env *backupEnv) assertNothingLost() {
	before := []*corev1.Secret{env.clusterSecret, env.localCopy, env.remoteCopy}
	env.rotate()
	env.awaitReady(env.sync)
	env.awaitRuleCounts(env.rule, 2, 2)
	for i, output := range []*corev1.Secret{env.clusterSecret, env.localCopy, env.remoteCopy} {
		assert.Equal(env.t, before[i].UID, output.UID, keyOf(output))
		assert.NotContains(env.t, output.Annotations, v1alpha1.AnnotationDeleteAfter, keyOf(output))
	}
	assert.Equal(env.t, []string{"cluster-eu-demo"}, env.outputNames())
	assert.Equal(env.t, "eu-demo", string(env.clusterSecret.Data["name"]))
	assert.Equal(env.t, "2", env.clusterSecret.Annotations[v1alpha1.AnnotationIncarnation])
	assert.Equal(env.t, "prod", env.clusterSecret.Labels["env"])
}
