package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// countLogLines returns how many lines of the operator's log have both words.
func (env *testEnv) countLogLines(word, other string) (count int) {
	for line := range strings.Lines(env.operator.Logs()) {
		if strings.Contains(line, word) && strings.Contains(line, other) {
			count++
		}
	}
	return count
}

func TestTenantRefusals(t *testing.T) {
	t.Parallel()

	run(t, "selectors that nobody accepts cost one entry and one log line", func(t *testing.T, env *testEnv) {
		tenant, prefix := env.newTenant(), uniqueName("closed")
		first, second := env.createNamespace(prefix), env.createNamespace(prefix)
		source := env.createSource(tenant.ns, nil)
		target := func(name string) string {
			return fmt.Sprintf(`{name: %s, namespaces: {names: ["%s-.*"]}}`, name, prefix)
		}
		rule := tenant.createPushRule(`{source: {name: %s}, targets: [%s, %s]}`, source.Name, target("one"), target("two"))

		status := env.awaitRuleCounts(rule, 1, 0)
		require.Len(t, status.Targets, 1)
		assert.Equal(t, v1alpha1.ReasonNotAllowed, status.Targets[0].Phase)
		assert.Empty(t, status.Targets[0].Cluster+status.Targets[0].Namespace)
		answers := env.adminCLI().answers(rule, source)
		require.Len(t, answers, 1)
		assert.Equal(t, status.Targets[0].Message, answers[0].Message)

		env.setAcceptFrom(first, tenant.ns)
		env.awaitRuleCounts(rule, 3, 2)
		env.setAcceptFrom(second, tenant.ns)
		env.awaitRuleCounts(rule, 4, 4)
		env.eventually(func(c *assert.CollectT) {
			assert.Equal(c, 1, env.countLogLines(rule.GetName(), string(v1alpha1.ReasonNotAllowed)))
		})

		env.setAcceptFrom(second, "")
		env.awaitGone(newSecret(second, "one", nil), newSecret(second, "two", nil))
		env.awaitRuleCounts(rule, 3, 2)
	})
}

// testRemoteRefusalOpensNoWatch needs clusters that no rule has used yet.
func testRemoteRefusalOpensNoWatch(t *testing.T, env fleetEnv) {
	tenant := env.createNamespace("tenant")
	everywhere := env.createRuleFor(env.createSource(tenant, nil), `{namespace: test, clusters: {names: ["*"]}}`)
	guessing := env.createRuleFor(env.createSource(tenant, nil), `{namespaces: {names: [test, missing]}, clusters: {names: [stg]}}`)

	assert.Len(t, env.awaitPhases(everywhere, map[string]v1alpha1.Reason{"/": v1alpha1.ReasonNotAllowed}).Targets, 1)
	assert.Len(t, env.awaitPhases(guessing, map[string]v1alpha1.Reason{"stg/": v1alpha1.ReasonNotAllowed}).Targets, 1)
	env.awaitReplicationSyncIn("prod")
	for _, name := range []string{"dev", "stg"} {
		requests, err := env.clusters[name].RequestsBy(testbed.TokenUser)
		require.NoError(t, err)
		assert.Empty(t, requests.Where(func(r testbed.Request) bool { return r.Verb == "watch" }), name)
	}
	env.delete(everywhere, guessing)
}
