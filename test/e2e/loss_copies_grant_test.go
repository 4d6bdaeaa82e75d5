package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopiesStayWhileTheirGrantIsReplaced(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	p := env.createGrantedPull()

	for range 10 {
		env.createAgain(p.grant)
		env.awaitRuleReason(p.grant, v1alpha1.ReasonGranted)
		env.assertUnchanged(p.replica)
		require.False(t, t.Failed())
	}
	env.awaitRuleReason(p.rule, v1alpha1.ReasonReplicated)
	env.delete(p.grant)
	env.awaitGone(p.replica)
}
