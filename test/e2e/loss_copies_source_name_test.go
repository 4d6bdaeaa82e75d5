package e2e

import (
	"testing"
	"time"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopiesOfAMisspeltSourceGetTheGracePeriod(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	source, other, team := env.createSecret("registry"), env.createSecret("other"), env.createNamespace("team")
	rule := env.createPushRule(`{source: {name: registry}, targets: [{namespace: %s}], deletion: {gracePeriod: 1h}}`, team)
	replica := env.awaitCopy(source, team, "registry")

	for _, slip := range []string{`{name: mistyped}`, `{kind: ConfigMap}`} {
		env.patch(rule, `spec: {source: %s}`, slip)
		env.awaitRuleReason(rule, v1alpha1.ReasonSourceGone)
		env.awaitCopyDeadline(replica, time.Hour)
		env.patch(rule, `spec: {source: {kind: Secret, name: registry}}`)
		env.awaitNoCopyDeadline(replica)
	}

	env.patch(rule, `spec: {source: {name: other}}`)
	env.awaitCopy(other, team, "other")
	env.awaitGone(replica)
}
