package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestExplainAgreesWithTheStatusOnARefusedUpdate(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	source := env.createSecret(uniqueName("db"))
	rule := env.createPushRule(`{source: {name: %s}, targets: [{name: %[1]s-copy}]}`, source.Name)
	replica := env.awaitCopy(source, env.ns, source.Name+"-copy")

	env.patch(rule, `spec: {targets: [{name: %s, type: kubernetes.io/tls}]}`, replica.Name)
	env.awaitRuleReason(rule, v1alpha1.ReasonFailed, "tls.crt")
	answers := env.adminCLI().answers(rule, source)
	if assert.Len(t, answers, 1) {
		assert.Equal(t, v1alpha1.ReasonFailed, answers[0].Reason)
		assert.Contains(t, answers[0].Message, "tls.crt")
	}
	env.assertSecretKept(replica)
}
