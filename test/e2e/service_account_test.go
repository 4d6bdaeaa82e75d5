package e2e

import (
	"encoding/base64"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

func TestServiceAccountMode(t *testing.T) {
	t.Parallel()

	run(t, "by default Argo CD gets a month's token of kubeferry-manager, and nothing of the admin's", func(t *testing.T, env *testEnv) {
		workload := sharedWorkload.get(t)
		r := env.registerCluster(parseKubeconfig(t, workload.CertKubeconfig()), `credentials: {mode: ServiceAccount}`)
		env.awaitReachable(r.sync, true)

		decoded := decodeWithArgoCD(t, r.output, "-dial")
		assert.Equal(t, "system:serviceaccount:kube-system:kubeferry-manager", decoded.User)
		assert.JSONEq(t, `{"bearerToken": "`+bearerToken(t, r.output)+`", "tlsClientConfig": {"insecure": false,
			"caData": "`+base64.StdEncoding.EncodeToString(workload.CA())+`"}}`, string(decoded.Cluster.Config))
		for key, value := range r.output.Data {
			assertNoSecretIn(t, "the output's "+key, string(value))
		}

		life, end := tokenLifetime(t, r.output)
		assert.Equal(t, 720*time.Hour, life)
		if expiry := r.sync.Status.Clusters[0].CredentialsExpirationTime; assert.NotNil(t, expiry) {
			assert.WithinDuration(t, end, expiry.Time, time.Second)
		}
		assert.NotContains(t, env.operator.Logs(), bearerToken(t, r.output))

		var binding rbacv1.ClusterRoleBinding
		require.NoError(t, workload.Client.Get(t.Context(), client.ObjectKey{Name: "kubeferry:kube-system:kubeferry-manager"}, &binding))
		assert.Equal(t, "cluster-admin", binding.RoleRef.Name)
	})

	run(t, "the source's credential rotates 20 times and the output is not written", func(t *testing.T, env *testEnv) {
		workload := sharedWorkload.get(t)
		admin := createAdministrator(t, workload)
		r := env.registerAndAwaitProbe(parseKubeconfig(t, workload.CertKubeconfig()), `%s`, uncreatedAccount(t, workload).credentials())

		for range 20 {
			env.setKubeconfig(r.source, admin.newKubeconfig().String())
			env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered)
		}
		env.awaitRegistrationSync()
		env.assertUnchanged(r.output)
		assert.Empty(t, admin.requests(t).Writes())
	})

	run(t, "a change of mode swaps the credential in place, both ways", func(t *testing.T, env *testEnv) {
		workload := sharedWorkload.get(t)
		account := uncreatedAccount(t, workload)
		r := env.registerCluster(parseKubeconfig(t, workload.TokenKubeconfig()), ``)

		env.patch(r.sync, `spec: {%s}`, account.credentials())
		assert.Equal(t, account.user(), decodeWithArgoCD(t, env.awaitTokenOtherThan(r.output), "-dial").User)

		env.patch(r.sync, `spec: {credentials: null}`)
		output := env.awaitToken("demo", r.cluster.Token)
		assert.Equal(t, r.output.UID, output.UID)
		assert.Equal(t, "1", output.Annotations[v1alpha1.AnnotationIncarnation])
	})

	run(t, "lifetime 0s gives a token that does not expire", func(t *testing.T, env *testEnv) {
		workload := env.hub.Cluster // it has the controller that fills in token Secrets
		account := uncreatedAccount(t, workload)
		r := env.registerCluster(parseKubeconfig(t, workload.TokenKubeconfig()),
			`credentials: {mode: ServiceAccount, serviceAccount: {name: %s, lifetime: 0s}}`, account.Name)
		env.awaitReachable(r.sync, true)

		_, end := tokenLifetime(t, r.output)
		assert.Zero(t, end)
		assert.Nil(t, r.sync.Status.Clusters[0].CredentialsExpirationTime)
		assert.Equal(t, account.user(), decodeWithArgoCD(t, r.output, "-dial").User)
	})

	run(t, "a cluster that does not answer gets no output, and is no problem", func(t *testing.T, env *testEnv) {
		source, sync := env.createKubeconfigSecret("demo", fakeCluster()), env.createSynchronizer(`credentials: {mode: ServiceAccount}`)

		assertCauseAndRemedy(t, env.awaitClusterStatus(sync, source, v1alpha1.ReasonUnreachable).Message, "connection refused")
		env.awaitReady(sync)
		assert.Empty(t, env.outputNames())
	})

	run(t, "the remote account is kept when the cluster is unregistered", func(t *testing.T, env *testEnv) {
		workload := sharedWorkload.get(t)
		admin, account := createAdministrator(t, workload), uncreatedAccount(t, workload)
		r := env.registerCluster(admin.newKubeconfig(), `{%s, deletion: {gracePeriod: 0s}}`, account.credentials())

		env.delete(r.sync)
		env.awaitGone(r.output)
		env.awaitRegistrationSync()
		require.NoError(t, workload.Client.Get(t.Context(), client.ObjectKeyFromObject(account), &corev1.ServiceAccount{}))
		assert.Empty(t, admin.requests(t).For("serviceaccounts").Where(func(r testbed.Request) bool { return r.Verb == "delete" }))
	})

	runWithOwnOperator(t, "a restart requests no token and writes nothing", func(t *testing.T, env *testEnv) {
		workload := sharedWorkload.get(t)
		admin, account := createAdministrator(t, workload), uncreatedAccount(t, workload)
		r := env.registerAndAwaitProbe(admin.newKubeconfig(), `%s`, account.credentials())

		require.NoError(t, env.operator.Stop())
		writes, probes := admin.requests(t).Writes(), len(account.requests(t))
		require.NoError(t, env.operator.Restart(t.Context()))
		env.eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(account.requests(c)), probes+2) })
		env.awaitRegistrationSync()

		env.assertUnchanged(r.output)
		assert.Len(t, admin.tokenRequests(t), 1)
		assert.Equal(t, writes, admin.requests(t).Writes())
	})
}
