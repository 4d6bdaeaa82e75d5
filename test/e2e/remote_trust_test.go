package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

const acceptFromPatch = `metadata: {annotations: {kubeferry.dev/accept-from: %s}}`

func testRemoteTrust(t *testing.T, f *testFleet) {
	f.run(t, "a tenant writes to another cluster only while the cluster and the namespace accept it", func(t *testing.T, env fleetEnv) {
		tenant, stg := env.createNamespace("tenant"), env.in("stg")
		other := newNamespace(uniqueName("other"), nil)
		stg.create(newNamespace(tenant, nil), other)
		same, different := "stg/"+tenant, "stg/"+other.Name
		source := env.createSource(tenant, nil)
		rule := env.createRuleFor(source, `{namespaces: {names: [%s, %s]}, clusters: {names: [stg]}}`, tenant, other.Name)

		status := env.awaitPhases(rule, map[string]v1alpha1.Reason{"stg/": v1alpha1.ReasonNotAllowed})
		assert.Contains(t, status.Targets[0].Message, v1alpha1.AnnotationAcceptFrom)
		env.awaitEvent(rule, v1alpha1.ReasonNotAllowed)
		env.awaitCopies(source)

		cluster := env.awaitSecret("argocd", "cluster-stg")
		env.patch(cluster, acceptFromPatch, `"tenant-.*"`)
		env.awaitPhases(rule, map[string]v1alpha1.Reason{same: v1alpha1.ReasonReplicated, different: v1alpha1.ReasonNotAllowed})
		env.awaitCopies(source, same)
		stg.patch(other, acceptFromPatch, tenant)
		env.awaitCopies(source, same, different)

		env.patch(rule, `spec: {suspend: true, deletion: {policy: Retain}}`)
		env.eventually(func(c *assert.CollectT) {
			require.NoError(c, env.hub.Client.Get(t.Context(), client.ObjectKeyFromObject(rule), rule))
			require.NotEmpty(c, rule.Status.Conditions)
			assert.EqualValues(c, v1alpha1.ReasonSuspended, rule.Status.Conditions[0].Reason)
		})
		stg.patch(other, acceptFromPatch, "null")
		env.awaitCopies(source, same)
		env.patch(cluster, acceptFromPatch, "someone-else")
		env.awaitCopies(source)
	})

	f.run(t, "a tenant's annotation does not reach a cluster that has not accepted it", func(_ *testing.T, env fleetEnv) {
		tenant := env.createNamespace("tenant")
		env.in("dev").create(newNamespace(tenant, nil))
		source := env.createSource(tenant, map[string]string{"kubed.appscode.com/sync-contexts": "dev"})
		env.awaitEvent(source, v1alpha1.ReasonNotAllowed)
		env.awaitCopies(source)
	})
}

// testRemoteMembership has one more cluster join and leave the fleet, under one name at a time.
func testRemoteMembership(t *testing.T, f *testFleet) {
	t.Run("membership", func(t *testing.T) {
		t.Parallel()
		workload := sharedWorkload.get(t)

		f.runSerial(t, "a new cluster gets its copies, keeps them when it leaves, and is pruned when it is back", func(t *testing.T, env fleetEnv) {
			remote, name := env.on(workload), uniqueName("new")
			namespace, login := remote.createNamespace("remote"), createAdministrator(t, workload).newKubeconfig()
			source := env.createSource(env.ns, nil)
			rule := env.createRuleFor(source, `{namespace: %s, clusters: {names: [%s]}}`, namespace, name)
			env.awaitPhases(rule, map[string]v1alpha1.Reason{name + "/": v1alpha1.ReasonUnknownCluster})

			member := env.createClusterSecret("argocd", name, login, nil)
			copied := remote.awaitValue(namespace, source.Name, "1")

			env.delete(member)
			env.awaitPhases(rule, map[string]v1alpha1.Reason{name + "/": v1alpha1.ReasonUnknownCluster})
			env.delete(rule)
			env.awaitReplicationSyncIn("dev")
			remote.assertUnchanged(copied)

			member = env.createClusterSecret(testbed.OperatorNamespace, name, login, nil)
			remote.awaitGone(copied)
			env.delete(member)
		})

		f.runSerial(t, "a credential limited to one namespace works for that namespace", func(t *testing.T, env fleetEnv) {
			remote, name := env.on(workload), uniqueName("limited")
			namespace, account := remote.createNamespace("remote"), createAccount(t, workload)
			remote.allowSecretsIn(namespace, account)
			member := env.createClusterSecret("argocd", name, account.newKubeconfig(), map[string]string{"namespaces": namespace})
			defer env.delete(member)

			source := env.createSource(env.ns, nil)
			rule := env.createRuleFor(source, `{namespace: %s, clusters: {names: [%s]}}`, namespace, name)
			env.awaitPhases(rule, map[string]v1alpha1.Reason{name + "/" + namespace: v1alpha1.ReasonReplicated})
			remote.delete(remote.awaitValue(namespace, source.Name, "1"))
			remote.awaitValue(namespace, source.Name, "1")
			env.setData(source, map[string]string{"v": "2"})
			copied := remote.awaitValue(namespace, source.Name, "2")

			env.delete(rule)
			remote.awaitGone(copied)
		})

		f.runSerial(t, "a tenant's copy is removed once its cluster is back without accept-from, also with a limited credential", func(t *testing.T, env fleetEnv) {
			remote, name := env.on(workload), uniqueName("limited")
			tenant, account := env.createNamespace("tenant"), createAccount(t, workload)
			remote.create(newNamespace(tenant, nil))
			remote.allowSecretsIn(tenant, account)
			member := env.createClusterSecret("argocd", name, account.newKubeconfig(), nil)
			env.patch(member, acceptFromPatch, tenant)
			source := env.createSource(tenant, nil)
			rule := env.createRuleFor(source, `{namespace: %s, clusters: {names: [%s]}}`, tenant, name)
			copied := remote.awaitValue(tenant, source.Name, "1")

			// The cluster leaves the fleet by its label: a new cluster Secret would look like a restore, which delays the deletion.
			env.patch(member, `metadata: {labels: null, annotations: null}`)
			env.awaitPhases(rule, map[string]v1alpha1.Reason{name + "/": v1alpha1.ReasonUnknownCluster})
			env.patch(member, `metadata: {labels: {%s: cluster}}`, secretTypeLabel)
			remote.awaitGone(copied)
			env.delete(rule, member)
		})

		f.runSerial(t, "sync-contexts names a cluster by its context, and copies to that context's namespace", func(t *testing.T, env fleetEnv) {
			remote := env.on(workload)
			namespace := remote.createNamespace("remote")
			for _, tenants := range []bool{true, false} {
				context := uniqueName("admin@site")
				owner := newEnvOn(t, env.hub, env.operator)
				registered := newSecret(owner.ns, "kubeconfig-site", map[string]string{
					"kubeconfig": kubeconfigWithNamespace(t, createAdministrator(t, workload).newKubeconfig(), context, namespace),
				})
				owner.create(registered)
				sync := owner.createSynchronizer(`{source: {tenants: %t}, argocd: {namespace: argocd}, deletion: {gracePeriod: 0s}}`, tenants)
				owner.awaitRegistered(sync, 1)
				owner.awaitReachable(sync, true)

				source := env.createSource(env.ns, map[string]string{"kubed.appscode.com/sync-contexts": context})
				if tenants {
					env.awaitEvent(source, v1alpha1.ReasonUnknownCluster)
					assert.Empty(t, remote.secretsNamedLike(t, source))
				} else {
					remote.awaitValue(namespace, source.Name, "1")
				}
				owner.delete(registered)
				owner.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) { assert.Empty(c, status.Clusters) })
			}
		})
	})
}

// allowSecretsIn gives an account every right to the Secrets of one namespace.
func (env *testEnv) allowSecretsIn(namespace string, account remoteAccount) {
	env.t.Helper()
	env.create(
		&rbacv1.Role{ObjectMeta: named(namespace, "secrets"), Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"*"}}}},
		&rbacv1.RoleBinding{
			ObjectMeta: named(namespace, "secrets"), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: "secrets"},
			Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: account.user()}},
		})
}

// kubeconfigWithNamespace returns a kubeconfig whose one context has a namespace.
func kubeconfigWithNamespace(t *testing.T, login kubeconfig, context, namespace string) string {
	t.Helper()
	config, err := clientcmd.Load([]byte(withContexts(context, map[string]kubeconfig{context: login})))
	require.NoError(t, err)
	config.Contexts[context].Namespace = namespace
	data, err := clientcmd.Write(*config)
	require.NoError(t, err)
	return string(data)
}
