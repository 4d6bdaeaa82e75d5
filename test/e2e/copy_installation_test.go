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

// The subtests take turns on one hub, since they stop its operator, earn refusals and change what is installed.
func TestCopyInstallation(t *testing.T) {
	t.Parallel()
	hub := testbed.NewHub(t, testbed.Options{})
	operator := hub.NewOperator(t, testbed.OperatorOptions{Flags: append([]string{"--leader-elect=false"}, sceneFlags...)})
	play := func(name string, test func(*testing.T, *scene)) {
		t.Run(name, func(t *testing.T) { test(t, newSceneOn(t, hub, operator)) })
	}

	play("a quota stops one copy, until it is lifted", copyUnderQuota)
	play("a restart writes nothing", copyAcrossRestart)
	play("what happened while the operator was down is made good", copyAfterDowntime)
	play("Roles and RoleBindings are copied once the component is installed", copyRBAC)
	play("deleting the CRDs deletes no copy", copyWithoutCRDs)
}

func copyUnderQuota(t *testing.T, s *scene) {
	source, free, full := s.copySource("db"), s.copyTeam(), s.copyTeam()
	none := corev1.ResourceList{corev1.ResourceSecrets: resource.MustParse("0")}
	quota := &corev1.ResourceQuota{ObjectMeta: named(full.Name, "no-secrets"), Spec: corev1.ResourceQuotaSpec{Hard: none}}
	s.create(quota)
	quota.Status = corev1.ResourceQuotaStatus{Hard: none, Used: none} // This hub has no controller to count.
	require.NoError(t, s.hub.Client.Status().Update(t.Context(), quota))
	s.eventually(func(c *assert.CollectT) {
		assert.ErrorContains(c, s.hub.Client.Create(t.Context(), newSecret(full.Name, "probe", nil), client.DryRunAll), "quota")
	})
	rule := s.rulePush(`{source: {name: db}, targets: [%s]}`, s.copyTeams())

	s.copyAwait(source, free.Name, "db")
	assert.Contains(t, s.ruleAwaitProblem(rule, v1alpha1.ReasonFailed), "quota")
	s.delete(quota)
	s.ruleAwaitCounts(rule, 2, 2)
}

func copyAcrossRestart(t *testing.T, s *scene) {
	p, team := s.copyPullGranted(), s.copyTeam()
	source, gone := s.copySource("db"), s.copySource("gone")
	s.copySource("theirs")
	rule := s.rulePush(`{source: {name: db}, targets: [%s, {name: theirs}]}`, s.copyTeams())
	orphaned := s.rulePush(`{source: {name: gone}, targets: [{name: orphan}], deletion: {gracePeriod: 1h}}`)
	s.copyAwait(gone, s.home, "orphan")
	s.delete(gone)

	s.copyAwait(source, team.Name, "db")
	workload := copyDeployment(team.Name, "app", copyPodWithSecret("db"))
	s.create(workload)
	s.copyRotate(source)
	s.awaitEvent(rule, v1alpha1.ReasonRestarted)
	s.ruleAwaitCounts(rule, 2, 1)
	s.ruleAwaitCounts(orphaned, 1, 0)
	s.ruleAwaitCounts(p.rule, 1, 1)
	s.copyCatchUp()

	require.NoError(t, s.operator.Stop())
	before, err := s.hub.Requests()
	require.NoError(t, err)
	require.NoError(t, s.operator.Restart(t.Context()))
	s.copyCatchUp()
	s.copyCatchUp()

	after, err := s.hub.Requests()
	require.NoError(t, err)
	writes := after[len(before):].Writes()
	assert.NotEmpty(t, writes, "catching up writes, so the audit log must show that")
	assert.Empty(t, writes.Where(func(r testbed.Request) bool { return r.Namespace != s.argocd && r.Resource != "events" }))
}

func copyAfterDowntime(t *testing.T, s *scene) {
	p, source, leaves := s.copyPullGranted(), s.copySource("db"), s.copyTeam()
	narrowed := s.rulePush(`{source: {name: db}, targets: [%s, {name: edited}, {name: deleted}, {name: dropped}]}`, s.copyTeams())
	removed := s.rulePush(`{source: {name: db}, targets: [{name: orphan}], deletion: {gracePeriod: 1h}}`)
	retaining := s.rulePush(`{source: {name: db}, targets: [{name: retained}], deletion: {policy: Retain}}`)
	made := func(name string) *corev1.Secret { return s.copyAwait(source, s.home, name) }
	unwanted := []client.Object{made("dropped"), made("orphan"), s.copyAwait(source, leaves.Name, "db"), p.made}
	edited, deleted, retained := made("edited"), made("deleted"), made("retained")

	require.NoError(t, s.operator.Stop())
	s.patch(edited, `stringData: {token: edited}`)
	s.patch(narrowed, `spec: {targets: [%s, {name: edited}, {name: deleted}]}`, s.copyTeams())
	s.patch(leaves, `metadata: {labels: null}`)
	s.delete(deleted, removed, retaining, p.grant)
	joins := s.copyTeam()
	require.NoError(t, s.operator.Restart(t.Context()))

	made("edited")
	made("deleted")
	s.copyAwait(source, joins.Name, "db")
	s.awaitGone(unwanted...)
	s.copyCatchUp()
	s.copyAssertKept(retained)
}

func copyRBAC(t *testing.T, s *scene) {
	team, binding := s.namespace("team"), copyRoleBinding(s.home, "view")
	role := &rbacv1.Role{ObjectMeta: named(s.home, "app"), Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}}}}
	s.create(role, binding)
	roles := s.rulePush(`{source: {kind: Role, name: app}, targets: [{namespace: %s}]}`, team)
	bindings := s.rulePush(`{source: {kind: RoleBinding, name: app}, targets: [{namespace: %s}]}`, team)
	for _, rule := range []copyRule{roles, bindings} {
		assert.Contains(t, s.ruleAwaitCounts(rule, 1, 0).Targets[0].Message, "rbac-replication")
	}

	_, err := s.hub.Kubectl(t.Context(), "apply", "-k", "config/components/rbac-replication")
	require.NoError(t, err)
	sameRules := func(c *assert.CollectT, made *rbacv1.Role) { assert.Equal(c, role.Rules, made.Rules) }
	sameBinding := func(c *assert.CollectT, made *rbacv1.RoleBinding) {
		assert.Equal(c, binding.RoleRef, made.RoleRef)
		assert.Equal(c, binding.Subjects, made.Subjects)
	}
	copyAwaitObject(s, team, "app", sameRules)
	before := copyAwaitObject(s, team, "app", sameBinding)

	s.patch(role, `rules: [{apiGroups: [""], resources: [services], verbs: [list]}]`)
	s.patch(binding, `subjects: [{kind: Group, name: others}]`)
	madeRole := copyAwaitObject(s, team, "app", sameRules)
	assert.Equal(t, before.UID, copyAwaitObject(s, team, "app", sameBinding).UID)

	s.delete(binding)
	binding = copyRoleBinding(s.home, "app")
	binding.RoleRef.Kind = "Role"
	s.create(binding)
	after := copyAwaitObject(s, team, "app", sameBinding)
	assert.NotEqual(t, before.UID, after.UID)

	s.delete(roles, bindings)
	s.awaitGone(madeRole, after)
}

func copyRoleBinding(namespace, clusterRole string) *rbacv1.RoleBinding {
	template := clusterBinding(clusterRole, "developer")
	return &rbacv1.RoleBinding{ObjectMeta: named(namespace, "app"), RoleRef: template.RoleRef, Subjects: template.Subjects}
}

func copyWithoutCRDs(t *testing.T, s *scene) {
	p, source := s.copyPullGranted(), s.copySource("db")
	s.rulePush(`{source: {name: db}, targets: [{name: pushed}]}`)
	s.rulePull(`{source: {name: db}, targets: [{name: pulled}]}`)
	copies := []*corev1.Secret{p.made, s.copyAwait(source, s.home, "pushed"), s.copyAwait(source, s.home, "pulled")}

	for _, plural := range []string{"replicationsourceconfigs", "replicationconfigs", "replicationtargetconfigs"} {
		crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("", plural+"."+v1alpha1.Group)}
		s.delete(crd)
		s.awaitGone(crd)
	}
	s.catchUp()
	// With the kinds gone, no copy can show that replication has caught up.
	assert.Never(t, func() bool {
		return slices.ContainsFunc(copies, func(made *corev1.Secret) bool {
			current, err := s.current(made)
			return err != nil || current.GetUID() != made.UID
		})
	}, 2*time.Second, pollInterval, "a copy went with a CRD")
}
