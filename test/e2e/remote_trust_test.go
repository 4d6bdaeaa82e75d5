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

const remoteAcceptFrom = `metadata: {annotations: {kubeferry.dev/accept-from: %s}}`

func remoteTrust(t *testing.T, f *remoteFleet) {
	f.run(t, "a tenant writes to another cluster only while the cluster and the namespace accept it", func(t *testing.T, s remoteScene) {
		tenant, stg := s.namespace("tenant"), s.in("stg")
		other := newNamespace(uniqueName("other"), nil)
		stg.create(newNamespace(tenant, nil), other)
		same, different := "stg/"+tenant, "stg/"+other.Name
		source := s.remoteSource(tenant, nil)
		rule := s.remoteRule(source, `{namespaces: {names: [%s, %s]}, clusters: {names: [stg]}}`, tenant, other.Name)

		status := s.remoteAwaitPhases(rule, map[string]v1alpha1.Reason{same: v1alpha1.ReasonNotAllowed, different: v1alpha1.ReasonNotAllowed})
		assert.Contains(t, status.Targets[0].Message, v1alpha1.AnnotationAcceptFrom)
		s.awaitEvent(rule, v1alpha1.ReasonNotAllowed)
		s.awaitCopies(source)

		cluster := s.awaitSecret("argocd", "cluster-stg")
		s.patch(cluster, remoteAcceptFrom, `"tenant-.*"`)
		s.remoteAwaitPhases(rule, map[string]v1alpha1.Reason{same: v1alpha1.ReasonReplicated, different: v1alpha1.ReasonNotAllowed})
		s.awaitCopies(source, same)
		stg.patch(other, remoteAcceptFrom, tenant)
		s.awaitCopies(source, same, different)

		s.patch(rule, `spec: {suspend: true, deletion: {policy: Retain}}`)
		s.eventually(func(c *assert.CollectT) {
			require.NoError(c, s.hub.Client.Get(t.Context(), client.ObjectKeyFromObject(rule), rule))
			require.NotEmpty(c, rule.Status.Conditions)
			assert.EqualValues(c, v1alpha1.ReasonSuspended, rule.Status.Conditions[0].Reason)
		})
		stg.patch(other, remoteAcceptFrom, "null")
		s.awaitCopies(source, same)
		s.patch(cluster, remoteAcceptFrom, "someone-else")
		s.awaitCopies(source)
	})

	f.run(t, "a tenant's annotation does not reach a cluster that has not accepted it", func(_ *testing.T, s remoteScene) {
		tenant := s.namespace("tenant")
		s.in("dev").create(newNamespace(tenant, nil))
		source := s.remoteSource(tenant, map[string]string{"kubed.appscode.com/sync-contexts": "dev"})
		s.awaitEvent(source, v1alpha1.ReasonNotAllowed)
		s.awaitCopies(source)
	})
}

// remoteMembership has one more cluster join and leave the fleet, under one name at a time.
func remoteMembership(t *testing.T, f *remoteFleet) {
	t.Run("membership", func(t *testing.T) {
		t.Parallel()
		workload := sharedWorkload.get(t)

		f.alone(t, "a new cluster gets its copies, keeps them when it leaves, and is pruned when it is back", func(t *testing.T, s remoteScene) {
			there, name := s.on(workload), uniqueName("new")
			namespace, login := there.namespace("remote"), createAdministrator(t, workload).login()
			source := s.remoteSource(s.home, nil)
			rule := s.remoteRule(source, `{namespace: %s, clusters: {names: [%s]}}`, namespace, name)
			s.remoteAwaitPhases(rule, map[string]v1alpha1.Reason{name + "/": v1alpha1.ReasonUnknownCluster})

			member := s.enrol("argocd", name, login, nil)
			copied := there.remoteAwaitValue(namespace, source.Name, "1")

			s.delete(member)
			s.remoteAwaitPhases(rule, map[string]v1alpha1.Reason{name + "/": v1alpha1.ReasonUnknownCluster})
			s.delete(rule)
			s.catchUpIn("dev")
			there.assertUntouched(copied)

			member = s.enrol(testbed.OperatorNamespace, name, login, nil)
			there.awaitGone(copied)
			s.delete(member)
		})

		f.alone(t, "a credential limited to one namespace works for that namespace", func(t *testing.T, s remoteScene) {
			there, name := s.on(workload), uniqueName("limited")
			namespace, account := there.namespace("remote"), createAccount(t, workload)
			there.create(
				&rbacv1.Role{ObjectMeta: named(namespace, "secrets"), Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"*"}}}},
				&rbacv1.RoleBinding{
					ObjectMeta: named(namespace, "secrets"), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: "secrets"},
					Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: account.user()}},
				})
			member := s.enrol("argocd", name, account.login(), map[string]string{"namespaces": namespace})
			defer s.delete(member)

			source := s.remoteSource(s.home, nil)
			rule := s.remoteRule(source, `{namespace: %s, clusters: {names: [%s]}}`, namespace, name)
			s.remoteAwaitPhases(rule, map[string]v1alpha1.Reason{name + "/" + namespace: v1alpha1.ReasonReplicated})
			there.delete(there.remoteAwaitValue(namespace, source.Name, "1"))
			there.remoteAwaitValue(namespace, source.Name, "1")
			s.setData(source, map[string]string{"v": "2"})
			copied := there.remoteAwaitValue(namespace, source.Name, "2")

			s.delete(rule)
			there.awaitGone(copied)
		})

		f.alone(t, "sync-contexts names a cluster by its context, and copies to that context's namespace", func(t *testing.T, s remoteScene) {
			there := s.on(workload)
			namespace := there.namespace("remote")
			for _, tenants := range []bool{true, false} {
				context := uniqueName("admin@site")
				owner := newSceneOn(t, s.hub, s.operator)
				registered := newSecret(owner.home, "kubeconfig-site", map[string]string{
					"kubeconfig": remoteKubeconfig(t, createAdministrator(t, workload).login(), context, namespace),
				})
				owner.create(registered)
				sync := owner.synchronizer(`{source: {tenants: %t}, argocd: {namespace: argocd}, deletion: {gracePeriod: 0s}}`, tenants)
				owner.awaitRegistered(sync, 1)
				owner.awaitReachable(sync, true)

				source := s.remoteSource(s.home, map[string]string{"kubed.appscode.com/sync-contexts": context})
				if tenants {
					s.awaitEvent(source, v1alpha1.ReasonUnknownCluster)
					assert.Empty(t, there.remoteNamesakes(t, source))
				} else {
					there.remoteAwaitValue(namespace, source.Name, "1")
				}
				owner.delete(registered)
				owner.awaitStatus(sync, func(c *assert.CollectT, status v1alpha1.SecretSynchronizerStatus) { assert.Empty(c, status.Clusters) })
			}
		})
	})
}

// remoteKubeconfig returns a kubeconfig whose one context has a namespace.
func remoteKubeconfig(t *testing.T, login kubeconfig, context, namespace string) string {
	t.Helper()
	config, err := clientcmd.Load([]byte(withContexts(context, map[string]kubeconfig{context: login})))
	require.NoError(t, err)
	config.Contexts[context].Namespace = namespace
	data, err := clientcmd.Write(*config)
	require.NoError(t, err)
	return string(data)
}
