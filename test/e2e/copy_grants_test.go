package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// grantedPull is the TLS Secret "tls" of one tenant, which another pulls through a grant.
type grantedPull struct {
	owner, reader   *testEnv
	grant, rule     replicationRule
	source, replica *corev1.Secret
}

func (env *testEnv) createGrantedPull() grantedPull {
	env.t.Helper()
	p := grantedPull{owner: env.newTenant(), reader: env.newTenant()}
	p.source = p.owner.createTLSSecret()
	p.grant = p.owner.createGrant(`{sources: [{name: tls}], allowedNamespaces: [{name: %s}]}`, p.reader.ns)
	p.rule = p.reader.createPullRule(`{source: {namespace: %s, name: tls}, deletion: {policy: Retain}}`, p.owner.ns)
	p.replica = env.awaitCopy(p.source, p.reader.ns, "tls")
	return p
}

// retainingStates are the states in which a rule with Retain keeps its copy, as long as no permission is withdrawn.
var retainingStates = map[string]func(*testEnv, replicationRule){
	"retains": func(*testEnv, replicationRule) {},
	"is suspended": func(env *testEnv, rule replicationRule) {
		env.patch(rule, `spec: {suspend: true}`)
		env.awaitRuleReason(rule, v1alpha1.ReasonSuspended)
	},
	"is gone, and has left the copy behind": func(env *testEnv, rule replicationRule) {
		env.delete(rule)
		env.awaitReplicationSync()
	},
}

func TestCopyGrants(t *testing.T) {
	t.Parallel()

	run(t, "a pull is refused until a grant lists both its source and its namespace", func(t *testing.T, env *testEnv) {
		owner, reader := env.newTenant(), env.newTenant()
		source := owner.createTLSSecret()
		owner.createGrant(`{sources: [{name: other}, {kind: ConfigMap, name: tls}], allowedNamespaces: [{name: %s}]}`, reader.ns)
		reader.createGrant(`{sources: [{name: tls}], allowedNamespaces: [{name: ".*"}]}`)
		grant := owner.createGrant(`{sources: [{name: tls}], allowedNamespaces: [{name: tenant}]}`)
		rule := reader.createPullRule(`source: {namespace: %s, name: tls}`, owner.ns)
		env.awaitRuleProblem(rule, v1alpha1.ReasonNotAllowed, "ReplicationSourceConfig")
		assert.Nil(t, env.awaitRuleCounts(rule, 1, 0).Source, "the status must not reveal whether the source exists")
		env.assertSecretAbsent(reader.ns, "tls")

		env.patch(grant, `spec: {allowedNamespaces: [{name: "tenant-.*"}]}`)
		env.awaitCopy(source, reader.ns, "tls")
		env.awaitRuleVersion(rule, source)
		env.assertUnchanged(source)
	})

	run(t, "no grant is needed in the source's own namespace, or in a trusted one", func(_ *testing.T, env *testEnv) {
		owner := env.newTenant()
		source := owner.createSecret("db")
		owner.createPullRule(`{source: {name: db}, targets: [{name: copy}]}`)
		env.createPullRule(`source: {namespace: %s, name: db}`, owner.ns)
		env.awaitCopy(source, owner.ns, "copy")
		env.awaitCopy(source, env.ns, "db")
	})

	run(t, "a grant's status follows its sources", func(_ *testing.T, env *testEnv) {
		grant := env.createGrant(`{sources: [{name: db}], allowedNamespaces: [{name: a}]}`)
		env.awaitRuleReason(grant, v1alpha1.ReasonSourceGone)
		source := env.createSecret("db")
		env.awaitRuleReason(grant, v1alpha1.ReasonGranted)

		env.rotateSecret(source)
		awaitObject(env, env.ns, grant.GetName(), func(c *assert.CollectT, grant *v1alpha1.ReplicationSourceConfig) {
			assert.Equal(c, []v1alpha1.GrantedSourceStatus{{
				LocalSource:  v1alpha1.LocalSource{Kind: "Secret", Name: "db"},
				SourceStatus: v1alpha1.SourceStatus{Found: true, Version: source.ResourceVersion},
			}}, grant.Status.Sources)
		})
	})

	run(t, "a grant of tls.crt never lets tls.key out", func(t *testing.T, env *testEnv) {
		source, reader := env.createTLSSecret(), env.newTenant()
		env.createGrant(`{sources: [{name: tls, keys: [tls.crt]}], allowedNamespaces: [{name: %s}]}`, reader.ns)
		rule := reader.createPullRule(`{source: {namespace: %s, name: tls}, targets: [{name: all}, {name: key, keys: [{from: tls.key, to: tls.crt}]}]}`, env.ns)

		replica := env.awaitSecret(reader.ns, "all")
		assert.Equal(t, map[string][]byte{"tls.crt": source.Data["tls.crt"]}, replica.Data)
		assert.Equal(t, corev1.SecretTypeOpaque, replica.Type)
		env.awaitRuleCounts(rule, 2, 1)
		env.awaitRuleProblem(rule, v1alpha1.ReasonNotAllowed, "tls.key")
		assert.Equal(t, []string{"all"}, env.secretNames(reader.ns))
	})

	for state, enterState := range retainingStates {
		run(t, "a withdrawn grant removes the copy of a rule that "+state, func(_ *testing.T, env *testEnv) {
			p := env.createGrantedPull()
			enterState(env, p.rule)
			env.assertSecretKept(p.replica)

			env.delete(p.grant)
			env.awaitGone(p.replica)
			env.assertUnchanged(p.source)
		})

		run(t, "a grant narrowed to tls.crt takes tls.key from a rule that "+state, func(t *testing.T, env *testEnv) {
			p := env.createGrantedPull()
			enterState(env, p.rule)

			env.patch(p.grant, `spec: {sources: [{name: tls, keys: [tls.crt]}]}`)
			env.awaitNoPrivateKey(p.replica)
			if state == "retains" {
				assert.Equal(t, map[string][]byte{"tls.crt": p.source.Data["tls.crt"]}, env.awaitSecret(p.reader.ns, "tls").Data)
			}
		})
	}

	run(t, "a suspended grant keeps its copies, but removes those that it no longer allows", func(_ *testing.T, env *testEnv) {
		p := env.createGrantedPull()
		env.patch(p.grant, `spec: {suspend: true}`)
		env.awaitRuleReason(p.rule, v1alpha1.ReasonSuspended)
		env.patch(p.source, `stringData: {tls.crt: renewed}`)
		env.awaitReplicationSync()
		env.assertUnchanged(p.replica)

		env.patch(p.grant, `spec: {sources: [{name: tls, keys: [tls.crt]}]}`)
		env.awaitNoPrivateKey(p.replica)
	})

	run(t, "beside a suspended grant, a narrower one serves new copies and takes nothing from the old", func(t *testing.T, env *testEnv) {
		p := env.createGrantedPull()
		env.patch(p.grant, `spec: {suspend: true}`)
		env.awaitRuleReason(p.rule, v1alpha1.ReasonSuspended)
		p.owner.createGrant(`{sources: [{name: tls, keys: [tls.crt]}], allowedNamespaces: [{name: "tenant-.*"}]}`)
		reader := env.newTenant()
		reader.createPullRule(`source: {namespace: %s, name: tls}`, p.owner.ns)

		assert.Equal(t, map[string][]byte{"tls.crt": p.source.Data["tls.crt"]}, env.awaitSecret(reader.ns, "tls").Data)
		env.awaitReplicationSync()
		env.awaitRuleReason(p.rule, v1alpha1.ReasonSuspended)
		env.assertUnchanged(p.replica)
	})

	run(t, "a grant with an invalid pattern keeps its copies, and an empty one removes them", func(_ *testing.T, env *testEnv) {
		p := env.createGrantedPull()
		env.patch(p.grant, `spec: {allowedNamespaces: [{name: "tenant-("}]}`)
		env.awaitRuleProblem(p.grant, v1alpha1.ReasonInvalidSpec)
		env.awaitRuleReason(p.rule, v1alpha1.ReasonInvalidSpec)
		env.assertUnchanged(p.replica)

		env.patch(p.grant, `spec: {allowedNamespaces: []}`)
		env.awaitGone(p.replica)
	})

	run(t, "forged markers grant no read", func(t *testing.T, env *testEnv) {
		p, forger := env.createGrantedPull(), env.newTenant()
		rule := forger.createPullRule(`{source: {namespace: %s, name: tls}, targets: [{name: own}], adopt: true}`, p.owner.ns)
		for name, owner := range map[string]replicationRule{"own": rule, "tls": p.rule} {
			forged := newSecret(forger.ns, name, map[string]string{"tls.crt": "", "tls.key": ""})
			forged.Type, forged.Labels, forged.Annotations = p.replica.Type, p.replica.Labels, p.replica.Annotations
			forged.Annotations[v1alpha1.AnnotationOwner] = owner.GetKind() + "/" + keyOf(owner)
			env.create(forged)
		}
		env.awaitRuleReason(rule, v1alpha1.ReasonNotAllowed)

		env.patch(p.source, `stringData: {tls.crt: renewed}`)
		env.awaitCopy(p.source, p.reader.ns, "tls")
		env.awaitReplicationSync()
		requests, err := env.hub.Requests()
		require.NoError(t, err)
		assert.Empty(t, requests.For("secrets").Writes().Where(func(r testbed.Request) bool { return r.Namespace == forger.ns && r.Verb != "delete" }))
	})
}

// awaitNoPrivateKey waits until a copy has lost tls.key, or has gone.
func (env *testEnv) awaitNoPrivateKey(replica *corev1.Secret) {
	env.t.Helper()
	env.eventually(func(c *assert.CollectT) {
		var current corev1.Secret
		require.NoError(c, client.IgnoreNotFound(env.hub.Client.Get(env.t.Context(), client.ObjectKeyFromObject(replica), &current)))
		assert.NotContains(c, current.Data, corev1.TLSPrivateKeyKey)
	})
}
