package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// The subtests run one at a time on their own hub, because they stop its operator, cause forbidden requests and change what
// is installed.
func TestCopyInstallation(t *testing.T) {
	t.Parallel()
	hub := testbed.NewHub(t, testbed.Options{})
	operator := hub.NewOperator(t, testbed.OperatorOptions{Flags: append([]string{"--leader-elect=false"}, operatorFlags...)})
	subtest := func(name string, test func(*testing.T, *testEnv)) {
		t.Run(name, func(t *testing.T) { test(t, newEnvOn(t, hub, operator)) })
	}

	subtest("a quota stops one copy, until it is lifted", testCopyUnderQuota)
	subtest("a restart writes nothing", testCopyAcrossRestart)
	subtest("what happened while the operator was down is caught up with", testCopyAfterDowntime)
	subtest("Roles and RoleBindings are copied once the component is installed", testCopyRBAC)
	subtest("deleting the CRDs deletes no copy", testCopyWithoutCRDs)
}

func testCopyUnderQuota(t *testing.T, env *testEnv) {
	source, free, full := env.createSecret("db"), env.createTeamNamespace(), env.createTeamNamespace()
	none := corev1.ResourceList{corev1.ResourceSecrets: resource.MustParse("0")}
	quota := &corev1.ResourceQuota{ObjectMeta: named(full.Name, "no-secrets"), Spec: corev1.ResourceQuotaSpec{Hard: none}}
	env.create(quota)
	quota.Status = corev1.ResourceQuotaStatus{Hard: none, Used: none} // This hub has no quota controller to fill in the status.
	require.NoError(t, env.hub.Client.Status().Update(t.Context(), quota))
	env.eventually(func(c *assert.CollectT) {
		assert.ErrorContains(c, env.hub.Client.Create(t.Context(), newSecret(full.Name, "probe", nil), client.DryRunAll), "quota")
	})
	rule := env.createPushRule(`{source: {name: db}, targets: [%s]}`, env.teamsTarget())

	env.awaitCopy(source, free.Name, "db")
	env.awaitRuleProblem(rule, v1alpha1.ReasonFailed, "quota")
	env.delete(quota)
	env.awaitRuleCounts(rule, 2, 2)
}

func testCopyAcrossRestart(t *testing.T, env *testEnv) {
	p, team := env.createGrantedPull(), env.createTeamNamespace()
	source, gone := env.createSecret("db"), env.createSecret("gone")
	env.createSecret("theirs")
	rule := env.createPushRule(`{source: {name: db}, targets: [%s, {name: theirs}]}`, env.teamsTarget())
	orphaned := env.createPushRule(`{source: {name: gone}, targets: [{name: orphan}], deletion: {gracePeriod: 1h}}`)
	env.awaitCopy(gone, env.ns, "orphan")
	env.delete(gone)

	env.awaitCopy(source, team.Name, "db")
	workload := newDeployment(team.Name, "app", podSpecWithSecret("db"))
	env.create(workload)
	env.rotateSecret(source)
	env.awaitEvent(rule, v1alpha1.ReasonRestarted)
	// Every status must be final, or the restarted operator would rightly write it.
	env.awaitRuleStatus(rule, func(c *assert.CollectT, status v1alpha1.ReplicationStatus) {
		assert.Equal(c, &v1alpha1.SourceStatus{Found: true, Version: source.ResourceVersion}, status.Source)
	})
	env.awaitRuleCounts(rule, 2, 1)
	env.awaitRuleStatus(orphaned, func(c *assert.CollectT, status v1alpha1.ReplicationStatus) {
		require.Len(c, status.Targets, 1)
		assert.Contains(c, status.Targets[0].Message, "the copy is deleted at")
	})
	env.awaitRuleCounts(orphaned, 1, 0)
	env.awaitRuleCounts(p.rule, 1, 1)
	env.awaitRuleReason(p.grant, v1alpha1.ReasonGranted)
	env.awaitReplicationSync()

	require.NoError(t, env.operator.Stop())
	before, err := env.hub.Requests()
	require.NoError(t, err)
	require.NoError(t, env.operator.Restart(t.Context()))
	env.awaitReplicationSync()
	env.awaitReplicationSync()

	after, err := env.hub.Requests()
	require.NoError(t, err)
	writes := after[len(before):].Writes()
	assert.NotEmpty(t, writes, "catching up writes, so the audit log must show that")
	assert.Empty(t, writes.Where(func(r testbed.Request) bool { return r.Namespace != env.argocdNS && r.Resource != "events" }))
}

func testCopyAfterDowntime(t *testing.T, env *testEnv) {
	p, source, leaves := env.createGrantedPull(), env.createSecret("db"), env.createTeamNamespace()
	narrowed := env.createPushRule(`{source: {name: db}, targets: [%s, {name: edited}, {name: deleted}, {name: dropped}]}`, env.teamsTarget())
	removed := env.createPushRule(`{source: {name: db}, targets: [{name: orphan}]}`)
	retaining := env.createPushRule(`{source: {name: db}, targets: [{name: retained}], deletion: {policy: Retain}}`)
	replica := func(name string) *corev1.Secret { return env.awaitCopy(source, env.ns, name) }
	unwanted := []client.Object{replica("dropped"), replica("orphan"), env.awaitCopy(source, leaves.Name, "db"), p.replica}
	edited, deleted, retained := replica("edited"), replica("deleted"), replica("retained")

	require.NoError(t, env.operator.Stop())
	env.patch(edited, `stringData: {token: edited}`)
	env.patch(narrowed, `spec: {targets: [%s, {name: edited}, {name: deleted}]}`, env.teamsTarget())
	env.patch(leaves, `metadata: {labels: null}`)
	env.delete(deleted, removed, retaining, p.grant)
	joins := env.createTeamNamespace()
	require.NoError(t, env.operator.Restart(t.Context()))

	replica("edited")
	replica("deleted")
	env.awaitCopy(source, joins.Name, "db")
	env.awaitGone(unwanted...)
	env.awaitReplicationSync()
	env.assertSecretKept(retained)
}

func testCopyRBAC(t *testing.T, env *testEnv) {
	team, binding := env.createNamespace("team"), newRoleBinding(env.ns, "view")
	role := &rbacv1.Role{ObjectMeta: named(env.ns, "app"), Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}}}}
	env.create(role, binding)
	roles := env.createPushRule(`{source: {kind: Role, name: app}, targets: [{namespace: %s}]}`, team)
	bindings := env.createPushRule(`{source: {kind: RoleBinding, name: app}, targets: [{namespace: %s}]}`, team)
	for _, rule := range []replicationRule{roles, bindings} {
		assert.Contains(t, env.awaitRuleCounts(rule, 1, 0).Targets[0].Message, "rbac-replication")
	}

	_, err := env.hub.Kubectl(t.Context(), "apply", "-k", "config/components/rbac-replication")
	require.NoError(t, err)
	sameRules := func(c *assert.CollectT, replica *rbacv1.Role) { assert.Equal(c, role.Rules, replica.Rules) }
	sameBinding := func(c *assert.CollectT, replica *rbacv1.RoleBinding) {
		assert.Equal(c, binding.RoleRef, replica.RoleRef)
		assert.Equal(c, binding.Subjects, replica.Subjects)
	}
	awaitObject(env, team, "app", sameRules)
	before := awaitObject(env, team, "app", sameBinding)

	env.patch(role, `rules: [{apiGroups: [""], resources: [services], verbs: [list]}]`)
	env.patch(binding, `subjects: [{kind: Group, name: others}]`)
	madeRole := awaitObject(env, team, "app", sameRules)
	assert.Equal(t, before.UID, awaitObject(env, team, "app", sameBinding).UID)

	env.delete(binding)
	binding = newRoleBinding(env.ns, "app")
	binding.RoleRef.Kind = "Role"
	env.create(binding)
	after := awaitObject(env, team, "app", sameBinding)
	assert.NotEqual(t, before.UID, after.UID)

	env.delete(roles, bindings)
	env.awaitGone(madeRole, after)
}

func newRoleBinding(namespace, clusterRole string) *rbacv1.RoleBinding {
	template := clusterBinding(clusterRole, "developer")
	return &rbacv1.RoleBinding{ObjectMeta: named(namespace, "app"), RoleRef: template.RoleRef, Subjects: template.Subjects}
}

func testCopyWithoutCRDs(t *testing.T, env *testEnv) {
	p, source := env.createGrantedPull(), env.createSecret("db")
	env.createPushRule(`{source: {name: db}, targets: [{name: pushed}]}`)
	env.createPullRule(`{source: {name: db}, targets: [{name: pulled}]}`)
	copies := []*corev1.Secret{p.replica, env.awaitCopy(source, env.ns, "pushed"), env.awaitCopy(source, env.ns, "pulled")}

	for _, plural := range []string{"replicationsourceconfigs", "replicationconfigs", "replicationtargetconfigs"} {
		crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("", plural+"."+v1alpha1.Group)}
		env.delete(crd)
		env.awaitGone(crd)
	}
	env.awaitRegistrationSync()
	// The CRDs are gone, so the test cannot create a rule to find out when replication has caught up.
	assert.Never(t, func() bool {
		return slices.ContainsFunc(copies, func(replica *corev1.Secret) bool {
			current, err := env.current(replica)
			return err != nil || current.GetUID() != replica.UID
		})
	}, 2*time.Second, pollInterval, "a copy went with a CRD")
}
