package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestTrust(t *testing.T) {
	t.Parallel()

	run(t, "a synchronizer in an untrusted namespace does nothing, and says why", func(t *testing.T, s *scene) {
		s.home = s.namespace("untrusted")
		s.source("demo", fakeCluster())
		sync := s.synchronizer(`replicateTo: [{namespace: %s}]`, s.home)

		assertExplains(t, s.awaitNotReady(sync, v1alpha1.ReasonNotAllowed).Message, "--trusted-namespaces")
		s.awaitEvent(sync, v1alpha1.ReasonNotAllowed)
		s.catchUp()
		assert.Empty(t, sync.Status.Clusters, "it must not learn what Secrets there are")
		assert.Empty(t, s.outputNames())
		assert.Equal(t, []string{"demo"}, s.secretNames(s.home))
	})

	run(t, "tenants' clusters are named after their namespaces", func(t *testing.T, s *scene) {
		a, b := s.namespace("tenant-a"), s.namespace("tenant-b")
		s.create(kubeconfigSecret(a, "demo", fakeCluster()), kubeconfigSecret(b, "demo", fakeCluster()))

		s.awaitRegistered(s.synchronizer(`source: {tenants: true, namespaces: {names: [%s, %s]}}`, a, b), 2)
		assert.Equal(t, []string{"cluster-" + a + "-demo", "cluster-" + b + "-demo"}, s.outputNames())
	})

	run(t, "neither a label nor a template frees a tenant of the prefix", func(t *testing.T, s *scene) {
		tenant := s.namespace("tenant")
		source := kubeconfigSecret(tenant, "demo", fakeCluster())
		source.Labels = map[string]string{"cluster.x-k8s.io/cluster-name": "production"}
		s.create(source)
		sync := s.synchronizer(`{source: {tenants: true, namespaces: {names: [%s]}}, cluster: {name: "eu-{{ .Name }}"}}`, tenant)

		assert.Equal(t, tenant+"-eu-production", s.awaitEntry(sync, source, v1alpha1.ReasonRegistered).Name)
	})
}
