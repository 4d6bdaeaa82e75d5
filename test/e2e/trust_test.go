package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestTrust(t *testing.T) {
	t.Parallel()

	run(t, "a synchronizer in an untrusted namespace does nothing, and says why", func(t *testing.T, env *testEnv) {
		env.ns = env.createNamespace("untrusted")
		env.createKubeconfigSecret("demo", fakeCluster())
		sync := env.createSynchronizer(`replicateTo: [{namespace: %s}]`, env.ns)

		assertCauseAndRemedy(t, env.awaitNotReady(sync, v1alpha1.ReasonNotAllowed).Message, "--trusted-namespaces")
		env.awaitEvent(sync, v1alpha1.ReasonNotAllowed)
		env.awaitRegistrationSync()
		assert.Empty(t, sync.Status.Clusters, "it must not learn what Secrets there are")
		assert.Empty(t, env.outputNames())
		assert.Equal(t, []string{"demo"}, env.secretNames(env.ns))
	})

	run(t, "tenants' clusters are named after their namespaces", func(t *testing.T, env *testEnv) {
		a, b := env.createNamespace("tenant-a"), env.createNamespace("tenant-b")
		env.create(kubeconfigSecret(a, "demo", fakeCluster()), kubeconfigSecret(b, "demo", fakeCluster()))

		env.awaitRegistered(env.createSynchronizer(`source: {tenants: true, namespaces: {names: [%s, %s]}}`, a, b), 2)
		assert.Equal(t, []string{"cluster-" + a + "-demo", "cluster-" + b + "-demo"}, env.outputNames())
	})

	run(t, "a tenant does not get a name that starts with another tenant's namespace", func(t *testing.T, env *testEnv) {
		team := env.createNamespace("tenant")
		env.create(newNamespace(team+"-a", nil), kubeconfigSecret(team+"-a", "dev", fakeCluster()))
		sync := env.createSynchronizer(`source: {tenants: true, namespaces: {names: ["%s(-a)?"]}}`, team)
		env.awaitRegistered(sync, 1) // The operator has now seen the longer namespace.

		early := kubeconfigSecret(team, "a-prod", fakeCluster())
		env.create(early)
		assert.Contains(t, env.awaitClusterStatus(sync, early, v1alpha1.ReasonNameConflict).Message, "belongs to namespace "+team+"-a")

		rightful := kubeconfigSecret(team+"-a", "prod", fakeCluster())
		env.create(rightful)
		assert.Equal(t, team+"-a-prod", env.awaitClusterStatus(sync, rightful, v1alpha1.ReasonRegistered).Name)
	})

	run(t, "neither a label nor a template lets a tenant drop the prefix", func(t *testing.T, env *testEnv) {
		tenant := env.createNamespace("tenant")
		source := kubeconfigSecret(tenant, "demo", fakeCluster())
		source.Labels = map[string]string{"cluster.x-k8s.io/cluster-name": "production"}
		env.create(source)
		sync := env.createSynchronizer(`{source: {tenants: true, namespaces: {names: [%s]}}, cluster: {name: "eu-{{ .Name }}"}}`, tenant)

		assert.Equal(t, tenant+"-eu-production", env.awaitClusterStatus(sync, source, v1alpha1.ReasonRegistered).Name)
	})
}
