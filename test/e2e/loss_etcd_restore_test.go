package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/test/testbed"
)

func TestRestoredEtcdIsListedAgain(t *testing.T) {
	t.Parallel()
	// Without an election the operator outlives the outage, and so resumes its watches.
	env := newPrivateEnv(t, testbed.Options{}, "--leader-elect=false")
	source := env.createSecret("db")
	rule := env.createPushRule(`{source: {name: db}, targets: [{name: first}]}`)
	env.awaitRuleVersion(rule, source)
	backedUp := source.DeepCopy()
	require.NoError(t, env.hub.Backup(t.Context()))

	// Take the watches of Secrets and of rules far past any version that the restored server reaches in this test.
	for i := range 300 {
		env.patch(newNamespace(env.argocdNS, nil), `metadata: {annotations: {count: "%d"}}`, i)
	}
	env.rotateSecret(source)
	env.patch(rule, `spec: {targets: [{name: first}, {name: lost}]}`)
	env.awaitCopy(source, env.ns, "lost")
	env.awaitRuleVersion(rule, source)
	require.NoError(t, env.hub.Restore(t.Context()))

	env.rotateSecret(backedUp)
	env.awaitCopy(backedUp, env.ns, "first")
	env.patch(rule, `spec: {targets: [{name: first}, {name: second}]}`)
	env.awaitCopy(backedUp, env.ns, "second")
}
