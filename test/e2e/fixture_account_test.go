package e2e

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	clustermodel "kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/test/testbed"
)

// remoteAccount is a service account in a workload cluster's kube-system, with a unique name.
type remoteAccount struct {
	*corev1.ServiceAccount
	t       *testing.T
	cluster *testbed.Cluster
}

// uncreatedAccount returns an account that does not exist yet.
func uncreatedAccount(t *testing.T, cluster *testbed.Cluster) remoteAccount {
	return remoteAccount{&corev1.ServiceAccount{ObjectMeta: named(metav1.NamespaceSystem, uniqueName("account"))}, t, cluster}
}

// createAccount returns an account that has no rights.
func createAccount(t *testing.T, cluster *testbed.Cluster) remoteAccount {
	t.Helper()
	a := uncreatedAccount(t, cluster)
	require.NoError(t, cluster.Client.Create(t.Context(), a.ServiceAccount))
	return a
}

// createAdministrator returns a cluster-admin account that no other test uses, so that its requests can be counted.
func createAdministrator(t *testing.T, cluster *testbed.Cluster) remoteAccount {
	t.Helper()
	a := createAccount(t, cluster)
	a.grantClusterAdmin()
	return a
}

func (a remoteAccount) grantClusterAdmin() {
	a.t.Helper()
	require.NoError(a.t, a.cluster.Client.Create(a.t.Context(), clusterBinding("cluster-admin", a.user())))
}

func (a remoteAccount) remove() {
	a.t.Helper()
	require.NoError(a.t, a.cluster.Client.Delete(a.t.Context(), a.ServiceAccount))
}

func (a remoteAccount) user() string { return "system:serviceaccount:" + a.Namespace + ":" + a.Name }

// newKubeconfig returns a kubeconfig with a new token.
func (a remoteAccount) newKubeconfig() kubeconfig {
	a.t.Helper()
	data, err := a.cluster.AccountKubeconfig(a.t.Context(), a.Namespace, a.Name)
	require.NoError(a.t, err)
	return parseKubeconfig(a.t, data)
}

func (a remoteAccount) requests(t require.TestingT) testbed.Requests {
	requests, err := a.cluster.RequestsBy(a.user())
	require.NoError(t, err)
	return requests
}

// tokenRequests returns the TokenRequests that the account has made.
func (a remoteAccount) tokenRequests(t require.TestingT) testbed.Requests {
	return a.requests(t).Where(func(r testbed.Request) bool { return r.Subresource == "token" })
}

// credentials returns the field of a synchronizer's spec that has Argo CD log in as this account.
func (a remoteAccount) credentials() string {
	return `credentials: {mode: ServiceAccount, serviceAccount: {name: ` + a.Name + `}}`
}

func clusterBinding(role, user string) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		ObjectMeta: named("", uniqueName("binding")),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}},
	}
}

// registerAndAwaitProbe is registerCluster for a cluster that answers. It also waits for the write that follows the first probe.
func (env *testEnv) registerAndAwaitProbe(cluster kubeconfig, spec string, args ...any) registration {
	env.t.Helper()
	r := env.registerCluster(cluster, spec, args...)
	env.awaitReachable(r.sync, true)
	r.output = env.awaitRecordedUID()
	return r
}

// awaitRecordedUID waits for the write that follows the first probe of the cluster "demo".
func (env *testEnv) awaitRecordedUID() *corev1.Secret {
	env.t.Helper()
	return env.awaitOutput("demo", func(c *assert.CollectT, output *corev1.Secret) { assert.NotEmpty(c, clustermodel.RecordOf(output).UID) })
}

// awaitTokenOtherThan waits until the cluster "demo" has another token than in an earlier output.
func (env *testEnv) awaitTokenOtherThan(earlier *corev1.Secret) *corev1.Secret {
	env.t.Helper()
	return env.awaitOutput("demo", func(c *assert.CollectT, output *corev1.Secret) {
		assert.NotEqual(c, bearerToken(c, earlier), bearerToken(c, output))
	})
}

func bearerToken(t require.TestingT, output *corev1.Secret) string {
	var config struct{ BearerToken string }
	require.NoError(t, json.Unmarshal(output.Data["config"], &config))
	require.NotEmpty(t, config.BearerToken)
	return config.BearerToken
}

// tokenLifetime returns the lifetime and the expiry of an output's token. Both are zero if the token does not expire.
func tokenLifetime(t *testing.T, output *corev1.Secret) (life time.Duration, end time.Time) {
	t.Helper()
	segments := strings.Split(bearerToken(t, output), ".")
	require.Len(t, segments, 3)
	payload, err := base64.RawURLEncoding.DecodeString(segments[1])
	require.NoError(t, err)
	var claims struct{ Iat, Exp int64 }
	require.NoError(t, json.Unmarshal(payload, &claims))
	if claims.Exp == 0 {
		return 0, time.Time{}
	}
	return time.Duration(claims.Exp-claims.Iat) * time.Second, time.Unix(claims.Exp, 0)
}

// clientWithTokenOf logs in to a cluster with an output's token.
func clientWithTokenOf(t require.TestingT, output *corev1.Secret, cluster *testbed.Cluster) client.Client {
	config := rest.AnonymousClientConfig(cluster.Config)
	config.BearerToken = bearerToken(t, output)
	c, err := client.New(config, client.Options{Scheme: testbed.Scheme, Mapper: cluster.Client.RESTMapper()})
	require.NoError(t, err)
	return c
}
