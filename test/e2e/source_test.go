package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestPickingSources(t *testing.T) {
	t.Parallel()

	run(t, "by default only the synchronizer's own namespace is read", func(t *testing.T, s *scene) {
		s.create(kubeconfigSecret(s.namespace("other"), "outside", fakeCluster()))
		inside := s.source("inside", fakeCluster())

		s.awaitEntry(s.synchronizer(``), inside, v1alpha1.ReasonRegistered)
		assert.Equal(t, []string{"cluster-inside"}, s.outputNames())
	})

	run(t, "with no sources it is ready, and says where it looked", func(t *testing.T, s *scene) {
		s.create(newSecret(s.home, "database", map[string]string{"endpoint": "127.0.0.1", "username": "app", "password": secretValue()}))
		sync := s.synchronizer(``)

		assert.Contains(t, s.awaitReady(sync).Message, s.home)
		assert.Empty(t, sync.Status.Clusters)
	})

	run(t, "namespaces named exactly replace its own, and may come later", func(t *testing.T, s *scene) {
		later := uniqueName("later")
		s.source("own", fakeCluster())
		sync := s.synchronizer(`source: {namespaces: {names: [%s]}}`, later)
		s.awaitReady(sync)

		s.create(newNamespace(later, nil))
		source := kubeconfigSecret(later, "demo", fakeCluster())
		s.create(source)

		s.awaitEntry(sync, source, v1alpha1.ReasonRegistered)
		assert.Equal(t, []string{"cluster-demo"}, s.outputNames())
	})

	run(t, "a namespace is read for as long as it has the label", func(t *testing.T, s *scene) {
		team := newNamespace(uniqueName("team"), nil)
		s.create(team, kubeconfigSecret(team.Name, "demo", fakeCluster()))
		sync := s.synchronizer(`{source: {tenants: false, namespaces: {matchLabels: {for: %s}}}, deletion: {gracePeriod: 0s}}`, s.home)
		s.awaitReady(sync)
		assert.Empty(t, s.outputNames())

		s.patch(team, `metadata: {labels: {for: %s}}`, s.home)
		output := s.output("demo")

		s.patch(team, `metadata: {labels: {for: null}}`)
		s.awaitGone(output)
	})

	run(t, "every part of the secrets selector must hold, and a pattern matches the whole name", func(t *testing.T, s *scene) {
		for name, labels := range map[string]map[string]string{
			"prod-a":          {"argo": "yes"},
			"prod-old":        {"argo": "yes"},
			"preprod-a":       {"argo": "yes"},
			"prod-unlabelled": nil,
			"prod-paused":     {"argo": "yes", "paused": "true"},
		} {
			source := kubeconfigSecret(s.home, name, fakeCluster())
			source.Labels = labels
			s.create(source)
		}
		sync := s.synchronizer(`source: {secrets: {names: ["prod-.*"], exclude: [".*-old"], matchLabels: {argo: "yes"},
			matchExpressions: [{key: paused, operator: DoesNotExist}]}}`)

		s.awaitRegistered(sync, 1)
		assert.Equal(t, []string{"cluster-prod-a"}, s.outputNames())
	})

	run(t, "types limits the sources", func(t *testing.T, s *scene) {
		typed := kubeconfigSecret(s.home, "typed", fakeCluster())
		typed.Type = crossplaneSecretType
		s.create(typed)
		s.source("opaque", fakeCluster())

		s.awaitRegistered(s.synchronizer(`source: {types: [%s]}`, crossplaneSecretType), 1)
		assert.Equal(t, []string{"cluster-typed"}, s.outputNames())
	})

	run(t, "key picks one of several kubeconfigs", func(t *testing.T, s *scene) {
		internal := fakeCluster()
		s.create(newSecret(s.home, "demo", map[string]string{"kubeconfig": fakeCluster().String(), "internal": internal.String()}))
		s.synchronizer(`source: {key: internal}`)

		assert.Equal(t, internal.Server, string(s.output("demo").Data["server"]))
	})

	run(t, "the current context is taken, not the first", func(t *testing.T, s *scene) {
		current := fakeCluster()
		s.create(newSecret(s.home, "demo", map[string]string{
			"kubeconfig": withContexts("b", map[string]kubeconfig{"a": fakeCluster(), "b": current, "c": fakeCluster()}),
		}))
		s.synchronizer(``)

		assert.Equal(t, current.Server, string(s.awaitToken("demo", current.Token).Data["server"]))
	})

	run(t, "contexts gives one cluster for each match, and follows the kubeconfig", func(t *testing.T, s *scene) {
		contexts := map[string]kubeconfig{"prod-east": fakeCluster(), "prod-west": fakeCluster(), "dev": fakeCluster()}
		source := newSecret(s.home, "all", map[string]string{"kubeconfig": withContexts("dev", contexts)})
		s.create(source)
		sync := s.synchronizer(`{source: {contexts: ["prod-.*"]}, deletion: {gracePeriod: 0s}}`)

		s.awaitRegistered(sync, 2)
		east := s.awaitToken("prod-east", contexts["prod-east"].Token)
		west := s.awaitToken("prod-west", contexts["prod-west"].Token)
		assert.Len(t, s.outputNames(), 2)

		delete(contexts, "prod-west")
		s.rewrite(source, withContexts("dev", contexts))
		s.awaitGone(west)
		s.assertUntouched(east)
	})
}
