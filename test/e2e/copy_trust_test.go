package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

func TestCopyTrust(t *testing.T) {
	t.Parallel()

	run(t, "a tenant writes to another namespace only once that accepts it", func(_ *testing.T, env *testEnv) {
		tenant, team := env.newTenant(), env.createNamespace("team")
		source := tenant.createSecret("db")
		env.setAcceptFrom(team, "tenant, other")
		rule := tenant.createPushRule(`{source: {name: db}, targets: [{namespace: %s}]}`, team)
		env.awaitRuleProblem(rule, v1alpha1.ReasonNotAllowed, v1alpha1.AnnotationAcceptFrom)
		env.assertSecretAbsent(team, "db")

		env.setAcceptFrom(team, "other, tenant-.*")
		env.awaitCopy(source, team, "db")
	})

	run(t, "a tenant neither writes to a trusted namespace nor creates one of any sort", func(_ *testing.T, env *testEnv) {
		tenant, missing := env.newTenant(), newNamespace(uniqueName("team"), nil)
		tenant.createSecret("db")
		env.setAcceptFrom(env.ns, ".*")
		rule := tenant.createPushRule(`{source: {name: db}, targets: [{namespace: %s}, {namespace: %s, createNamespace: true}]}`, env.ns, missing.Name)

		env.awaitRuleCounts(rule, 2, 0)
		env.awaitRuleStatus(rule, func(c *assert.CollectT, status v1alpha1.ReplicationStatus) {
			for _, entry := range status.Targets {
				assert.Equal(c, v1alpha1.ReasonNotAllowed, entry.Phase)
			}
		})
		env.assertSecretAbsent(env.ns, "db")
		env.awaitGone(missing)
	})

	for state, enterState := range retainingStates {
		run(t, "a withdrawn accept-from removes the copy of a rule that "+state, func(_ *testing.T, env *testEnv) {
			tenant, team := env.newTenant(), env.createNamespace("team")
			source := tenant.createSecret("db")
			env.setAcceptFrom(team, tenant.ns)
			rule := tenant.createPushRule(`{source: {name: db}, targets: [{namespace: %s}], deletion: {policy: Retain}}`, team)
			replica := env.awaitCopy(source, team, "db")
			enterState(env, rule)
			env.assertSecretKept(replica)

			env.patch(newNamespace(team, nil), `metadata: {annotations: null}`)
			env.awaitGone(replica)
		})
	}

	run(t, "a tenant adopts in its own namespace alone", func(t *testing.T, env *testEnv) {
		tenant, other := env.newTenant(), env.newTenant()
		source, own, theirs := tenant.createSecret("db"), tenant.createSecret("own"), other.createSecret("db")
		env.setAcceptFrom(other.ns, tenant.ns)
		rule := tenant.createPushRule(`{source: {name: db}, targets: [{name: own}, {namespace: %s}], adopt: true}`, other.ns)

		assert.Equal(t, own.UID, env.awaitCopy(source, tenant.ns, "own").UID)
		env.awaitRuleProblem(rule, v1alpha1.ReasonConflict)
		env.assertUnchanged(theirs)
	})

	run(t, "only a trusted rule puts privileged metadata on a copy", func(t *testing.T, env *testEnv) {
		tenant := env.newTenant()
		for _, author := range []*testEnv{env, tenant} {
			env.patch(author.createSecret("db"), `metadata: {labels: {%s: repository}, annotations: {argocd.argoproj.io/hook: Sync, kubeferry.dev/accept-from: a}}`, secretTypeLabel)
			author.createPushRule(`{source: {name: db}, targets: [{name: copied}], copyAnnotations: [".*"]}`)
		}
		assert.Contains(t, env.awaitSecret(env.ns, "copied").Labels, secretTypeLabel)
		replica := env.awaitSecret(tenant.ns, "copied")
		assert.Empty(t, withoutMarkers(replica.Labels))
		assert.Empty(t, withoutMarkers(replica.Annotations))
		assert.NotContains(t, replica.Annotations, v1alpha1.AnnotationAcceptFrom)

		for _, metadata := range []string{`labels: {` + secretTypeLabel + `: repository}`, `annotations: {kubeferry.dev/accept-from: a}`} {
			spec := `{source: {name: db}, targets: [{name: ` + uniqueName("added") + `, ` + metadata + `}]}`
			env.awaitRuleCounts(env.createPushRule("%s", spec), 1, 1)
			env.awaitRuleProblem(tenant.createPushRule("%s", spec), v1alpha1.ReasonNotAllowed)
			env.awaitRuleProblem(tenant.createPullRule("%s", spec), v1alpha1.ReasonNotAllowed)
		}
		assert.Equal(t, []string{"copied", "db"}, env.secretNames(tenant.ns))
	})

	run(t, "a tenant replicates no Role, RoleBinding or ServiceAccount", func(_ *testing.T, env *testEnv) {
		tenant := env.newTenant()
		for kind, object := range map[string]client.Object{
			"Role":           &rbacv1.Role{ObjectMeta: named(tenant.ns, "app")},
			"RoleBinding":    newRoleBinding(tenant.ns, "view"),
			"ServiceAccount": &corev1.ServiceAccount{ObjectMeta: named(tenant.ns, "app")},
		} {
			env.create(object)
			rule := tenant.createPushRule(`{source: {kind: %s, name: app}, targets: [{name: copy}]}`, kind)
			env.awaitRuleProblem(rule, v1alpha1.ReasonNotAllowed, "trusted")
			object.SetName("copy")
			env.awaitGone(object)
		}
	})
}
