package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopiesStayWhenAFlagIsMisspelt(t *testing.T) {
	t.Parallel()
	env := newCopyEnv(t)
	source, tenant := env.createSecret("db"), env.newTenant()
	rule := env.createPushRule(`{source: {name: db}, targets: [{namespace: %s}, {namespace: %s}]}`, env.a, env.b)
	env.createPushRule(`{source: {name: db}, targets: [{name: repository, labels: {%s: repository}}]}`, secretTypeLabel)
	env.patch(env.createSecret("labelled"), `metadata: {labels: {%s: repository}}`, secretTypeLabel)
	env.createPushRule(`{source: {name: labelled}, targets: [{name: labelled-copy}]}`)
	theirs := tenant.createSecret("theirs")
	env.createPullRule(`source: {namespace: %s, name: theirs}`, tenant.ns)
	env.setAcceptFrom(env.c, tenant.ns)
	tenant.createPushRule(`{source: {name: theirs}, targets: [{namespace: %s}]}`, env.c)
	older, pulled := env.awaitCopy(source, env.b, "db"), env.awaitCopy(theirs, env.ns, "theirs")
	kept := []client.Object{
		older, env.awaitCopy(source, env.a, "db"), env.awaitCopy(source, env.ns, "repository"), env.awaitSecret(env.ns, "labelled-copy"),
		pulled, env.awaitCopy(theirs, env.c, "theirs"),
	}
	require.NoError(t, env.operator.Stop())
	env.editCopyMark(older, withoutNotes)
	env.editCopyMark(pulled, withoutNotes)

	// A tenant may not write to a trusted namespace, so trusting env.c stops its rule too.
	misspelt := env.startOperator("--trusted-namespaces=trutsed-.*," + env.c)
	env.awaitRuleReason(rule, v1alpha1.ReasonNotAllowed, "--trusted-namespaces")
	env.awaitReplicationSync()
	env.assertUnchanged(kept...)

	require.NoError(t, misspelt.Stop())
	require.NoError(t, env.operator.Restart(t.Context()))
	env.awaitRuleReason(rule, v1alpha1.ReasonReplicated)
	env.assertUnchanged(kept...)
}

func TestCopiesStayBesideASecondOperator(t *testing.T) {
	t.Parallel()
	env := newCopyEnv(t)
	require.NoError(t, env.operator.Stop())
	first := env.startOperator("--namespace=" + env.ns)
	source, tenant := env.createSecret("db"), env.newTenant()
	rule := env.createPushRule(`{source: {name: db}, targets: [{namespace: %s}]}`, env.a)
	replica := env.awaitCopy(source, env.a, "db")
	own := tenant.createSecret("own")
	tenant.createPushRule(`{source: {name: own}, targets: [{name: copy}]}`)
	tenants := tenant.awaitCopy(own, tenant.ns, "copy")

	env.startOperator("--namespace=" + env.b)
	// Only the second operator trusts env.b, so this copy shows that it is at work.
	marker := env.createSource(env.b, nil)
	env.createRuleFor(marker, `{namespace: %s}`, env.c)
	env.awaitCopies(marker, env.c)
	env.awaitReplicationSync()
	env.assertUnchanged(replica, tenants)
	env.rotateSecret(source)
	assert.Equal(t, replica.UID, env.awaitCopy(source, env.a, "db").UID)
	env.awaitRuleVersion(rule, source)
	env.awaitRuleReason(rule, v1alpha1.ReasonReplicated)

	// With the first one gone, the operator has moved to another namespace.
	require.NoError(t, first.Stop())
	env.rotateSecret(own)
	assert.Equal(t, tenants.UID, env.awaitCopy(own, tenant.ns, "copy").UID)
}

func TestCopiesOfTheFirstReleaseGoOnlyWithAPermissionThatWasSeen(t *testing.T) {
	t.Parallel()
	env := newCopyEnv(t)
	p, tenant := env.createGrantedPull(), env.newTenant()
	source := tenant.createSecret("db")
	env.setAcceptFrom(env.a, tenant.ns)
	env.setAcceptFrom(env.b, tenant.ns)
	rule := tenant.createPushRule(`{source: {name: db}, targets: [{namespace: %s}, {namespace: %s}]}`, env.a, env.b)
	older, newer := env.awaitCopy(source, env.a, "db"), env.awaitCopy(source, env.b, "db")
	require.NoError(t, env.operator.Stop())
	for _, replica := range []*corev1.Secret{p.replica, older} {
		env.editCopyMark(replica, withoutNotes)
	}

	env.delete(p.grant)
	env.setAcceptFrom(env.b, "")
	require.NoError(t, env.operator.Restart(t.Context()))
	env.awaitGone(newer)
	env.awaitReplicationSync()
	env.assertSecretKept(p.replica)
	env.awaitRuleCounts(rule, 2, 1)
	env.assertUnchanged(older)

	env.setAcceptFrom(env.a, "")
	env.awaitGone(older)
}
