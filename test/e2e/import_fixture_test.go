package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// sharedSourceCluster runs the token controller, which bootstrap needs. kubeferry is not installed there.
var sharedSourceCluster = share(func(ctx context.Context) (*testbed.Cluster, error) {
	return testbed.StartCluster(ctx, testbed.Options{Name: "source", Controllers: true})
}, (*testbed.Cluster).Close)

// importEnv is a testEnv whose hub imports ServiceAccounts from one namespace of sharedSourceCluster.
type importEnv struct {
	cliUser
	sourceCluster *testbed.Cluster
	// cluster is the name that bootstrap gets as both --source-name and --target-name.
	cluster string
	// remoteNS is a namespace of the source cluster with two ServiceAccounts: "pod-lister", which may list its pods, and
	// "other". team is an untrusted namespace of the hub.
	remoteNS, team string
}

func runImport(t *testing.T, name string, test func(*testing.T, *importEnv)) {
	t.Helper()
	run(t, name, func(t *testing.T, base *testEnv) { test(t, newImportEnv(base, sharedSourceCluster.get(t))) })
}

func newImportEnv(base *testEnv, sourceCluster *testbed.Cluster) *importEnv {
	base.t.Helper()
	env := &importEnv{cliUser: base.adminCLI(), sourceCluster: sourceCluster, cluster: uniqueName("source"), remoteNS: uniqueName("remote"), team: base.createNamespace("team")}
	for _, object := range []client.Object{
		newNamespace(env.remoteNS, nil),
		&corev1.ServiceAccount{ObjectMeta: named(env.remoteNS, "pod-lister")},
		&corev1.ServiceAccount{ObjectMeta: named(env.remoteNS, "other")},
		&rbacv1.Role{ObjectMeta: named(env.remoteNS, "pod-lister"), Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}}}},
		&rbacv1.RoleBinding{
			ObjectMeta: named(env.remoteNS, "pod-lister"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "pod-lister"},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: env.remoteNS, Name: "pod-lister"}},
		},
	} {
		require.NoError(env.t, sourceCluster.Client.Create(env.t.Context(), object))
	}
	env.t.Cleanup(func() {
		ctx := context.WithoutCancel(env.t.Context())
		assert.NoError(env.t, client.IgnoreNotFound(env.hub.Client.DeleteAllOf(ctx, &v1alpha1.ServiceAccountImport{}, client.InNamespace(env.team))))
		assert.NoError(env.t, client.IgnoreNotFound(env.hub.Client.Delete(ctx, &corev1.Secret{ObjectMeta: named(testbed.OperatorNamespace, "cluster-"+env.cluster)})))
	})
	return env
}

// bootstrapArgs returns the arguments that run bootstrap for the test's two clusters. Later flags override earlier ones.
func (env *importEnv) bootstrapArgs(flags ...string) []string {
	return append([]string{"bootstrap", "--source-kubeconfig", env.sourceCluster.KubeconfigPath(), "--source-name", env.cluster, "--target-name", env.cluster}, flags...)
}

func (env *importEnv) bootstrap(flags ...string) commandResult {
	env.t.Helper()
	return env.succeeds(env.bootstrapArgs(flags...)...)
}

// allowFlag returns the flag that lets env.team import an account of env.remoteNS.
func (env *importEnv) allowFlag(account string) string {
	return fmt.Sprintf("--allow=%s=%s/%s", env.team, env.remoteNS, account)
}

func (env *importEnv) linkSecret() *corev1.Secret {
	env.t.Helper()
	return env.awaitSecret(testbed.OperatorNamespace, "cluster-"+env.cluster)
}

func (env *importEnv) linkName() string { return "kubeferry-link-" + env.cluster }

// createImport creates an import of a remote account.
func (env *importEnv) createImport(namespace, account string, edits ...func(*v1alpha1.ServiceAccountImportSpec)) *v1alpha1.ServiceAccountImport {
	env.t.Helper()
	imp := &v1alpha1.ServiceAccountImport{
		ObjectMeta: named(namespace, uniqueName("import")),
		Spec:       v1alpha1.ServiceAccountImportSpec{ClusterName: env.cluster, Namespace: v1alpha1.NamespaceName(env.remoteNS), Name: account},
	}
	for _, edit := range edits {
		edit(&imp.Spec)
	}
	env.create(imp)
	return imp
}

// bootstrapAndImport links the clusters, and waits until the team has pod-lister.
func (env *importEnv) bootstrapAndImport(flags ...string) (*v1alpha1.ServiceAccountImport, *corev1.Secret) {
	env.t.Helper()
	env.bootstrap(append(flags, env.allowFlag("pod-lister"))...)
	imp := env.createImport(env.team, "pod-lister")
	return imp, env.awaitImported(imp)
}

func (env *importEnv) awaitImported(imp *v1alpha1.ServiceAccountImport) *corev1.Secret {
	env.t.Helper()
	env.awaitReason(imp, v1alpha1.ReasonImported)
	return env.awaitSecret(imp.Namespace, imp.Name+"-token")
}

// awaitReason returns the message of the Ready condition, and brings imp up to date.
func (env *importEnv) awaitReason(imp *v1alpha1.ServiceAccountImport, reason v1alpha1.Reason) (message string) {
	env.t.Helper()
	var current v1alpha1.ServiceAccountImport
	env.eventually(func(c *assert.CollectT) {
		current = v1alpha1.ServiceAccountImport{}
		require.NoError(c, env.hub.Client.Get(env.t.Context(), client.ObjectKeyFromObject(imp), &current))
		require.Equal(c, current.Generation, current.Status.ObservedGeneration)
		ready := meta.FindStatusCondition(current.Status.Conditions, v1alpha1.ConditionReady)
		require.NotNil(c, ready)
		require.Equal(c, string(reason), ready.Reason, ready.Message)
		message = ready.Message
	})
	*imp = current
	return message
}

func (env *importEnv) awaitRenewed(earlier *corev1.Secret) *corev1.Secret {
	env.t.Helper()
	return env.awaitSecret(earlier.Namespace, earlier.Name, func(c *assert.CollectT, secret *corev1.Secret) {
		assert.NotEmpty(c, secret.Data["token"])
		assert.NotEqual(c, earlier.Data["token"], secret.Data["token"])
	})
}

// userOf returns the username that a Secret's token authenticates as in the source cluster, or "".
func (env *importEnv) userOf(t require.TestingT, secret *corev1.Secret, audiences ...string) string {
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: string(secret.Data["token"]), Audiences: audiences}}
	require.NoError(t, env.sourceCluster.Client.Create(env.t.Context(), review))
	return review.Status.User.Username
}

func (env *importEnv) user(account string) string {
	return "system:serviceaccount:" + env.remoteNS + ":" + account
}

// awaitRevoked can take ten seconds, because the API server caches successful authentications for that long.
func (env *importEnv) awaitRevoked(secret *corev1.Secret) {
	env.t.Helper()
	env.eventually(func(c *assert.CollectT) { assert.Empty(c, env.userOf(c, secret)) })
}

func (env *importEnv) linkClient() client.Client {
	env.t.Helper()
	return clientWithTokenOf(env.t, env.linkSecret(), env.sourceCluster)
}

func (env *importEnv) writeFile(name string, content []byte) string {
	env.t.Helper()
	path := filepath.Join(env.t.TempDir(), name)
	require.NoError(env.t, os.WriteFile(path, content, 0o600))
	return path
}

// mount writes a Secret's keys into a folder, as a kubelet would.
func (env *importEnv) mount(secret *corev1.Secret, folder string) {
	env.t.Helper()
	for key, value := range secret.Data {
		require.NoError(env.t, os.WriteFile(filepath.Join(folder, key), value, 0o600))
	}
}

// tcpProxy is a proxy to the source cluster that a test can disconnect.
type tcpProxy struct {
	server string
	mu     sync.Mutex
	up     context.Context
	cut    context.CancelFunc
}

func (env *importEnv) startProxy() *tcpProxy {
	l := &tcpProxy{}
	l.restore(env.t.Context())
	l.server = new(connectionCounter).listen(env.t, func(conn net.Conn) {
		l.mu.Lock()
		up := l.up
		l.mu.Unlock()
		defer context.AfterFunc(up, func() { _ = conn.Close() })()
		relayTo(up, strings.TrimPrefix(env.sourceCluster.Server(), "https://"))(conn)
	})
	return l
}

func (l *tcpProxy) restore(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.up, l.cut = context.WithCancel(ctx)
}
