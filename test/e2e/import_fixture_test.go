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

// importSource has the token controller that a link needs, and no kubeferry.
var importSource = share(func(ctx context.Context) (*testbed.Cluster, error) {
	return testbed.StartCluster(ctx, testbed.Options{Name: "source", Controllers: true})
}, (*testbed.Cluster).Close)

// importScene is a scene whose hub is to import from a namespace of the source.
type importScene struct {
	terminal
	from *testbed.Cluster
	// cluster is the source's name in the fleet, and the target's in the source.
	cluster string
	// remote has the accounts pod-lister, which may list its pods, and other. team is an untrusted namespace of the hub.
	remote, team string
}

func runImport(t *testing.T, name string, test func(*testing.T, *importScene)) {
	t.Helper()
	run(t, name, func(t *testing.T, s *scene) { test(t, newImportScene(s, importSource.get(t))) })
}

func newImportScene(s *scene, from *testbed.Cluster) *importScene {
	s.t.Helper()
	i := &importScene{terminal: s.admin(), from: from, cluster: uniqueName("source"), remote: uniqueName("remote"), team: s.namespace("team")}
	for _, object := range []client.Object{
		newNamespace(i.remote, nil),
		&corev1.ServiceAccount{ObjectMeta: named(i.remote, "pod-lister")},
		&corev1.ServiceAccount{ObjectMeta: named(i.remote, "other")},
		&rbacv1.Role{ObjectMeta: named(i.remote, "pod-lister"), Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}}}},
		&rbacv1.RoleBinding{
			ObjectMeta: named(i.remote, "pod-lister"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "pod-lister"},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: i.remote, Name: "pod-lister"}},
		},
	} {
		require.NoError(s.t, from.Client.Create(s.t.Context(), object))
	}
	s.t.Cleanup(func() {
		ctx := context.WithoutCancel(s.t.Context())
		assert.NoError(s.t, client.IgnoreNotFound(s.hub.Client.DeleteAllOf(ctx, &v1alpha1.ServiceAccountImport{}, client.InNamespace(i.team))))
		assert.NoError(s.t, client.IgnoreNotFound(s.hub.Client.Delete(ctx, &corev1.Secret{ObjectMeta: named(testbed.OperatorNamespace, "cluster-"+i.cluster)})))
	})
	return i
}

// command is a bootstrap of the scene's two clusters. Later flags win.
func (i *importScene) command(flags ...string) []string {
	return append([]string{"bootstrap", "--source-kubeconfig", i.from.KubeconfigPath(), "--source-name", i.cluster, "--target-name", i.cluster}, flags...)
}

func (i *importScene) bootstrap(flags ...string) printed {
	i.t.Helper()
	return i.succeeds(i.command(flags...)...)
}

// allow is the flag that grants the team an account of the remote namespace.
func (i *importScene) allow(account string) string {
	return fmt.Sprintf("--allow=%s=%s/%s", i.team, i.remote, account)
}

func (i *importScene) linkSecret() *corev1.Secret {
	i.t.Helper()
	return i.awaitSecret(testbed.OperatorNamespace, "cluster-"+i.cluster)
}

func (i *importScene) linkName() string { return "kubeferry-link-" + i.cluster }

// declare creates an import of a remote account.
func (i *importScene) declare(namespace, account string, edits ...func(*v1alpha1.ServiceAccountImportSpec)) *v1alpha1.ServiceAccountImport {
	i.t.Helper()
	imp := &v1alpha1.ServiceAccountImport{
		ObjectMeta: named(namespace, uniqueName("import")),
		Spec:       v1alpha1.ServiceAccountImportSpec{ClusterName: i.cluster, Namespace: v1alpha1.NamespaceName(i.remote), Name: account},
	}
	for _, edit := range edits {
		edit(&imp.Spec)
	}
	i.create(imp)
	return imp
}

// imported links the clusters, and waits until the team has pod-lister.
func (i *importScene) imported(flags ...string) (*v1alpha1.ServiceAccountImport, *corev1.Secret) {
	i.t.Helper()
	i.bootstrap(append(flags, i.allow("pod-lister"))...)
	imp := i.declare(i.team, "pod-lister")
	return imp, i.awaitImported(imp)
}

func (i *importScene) awaitImported(imp *v1alpha1.ServiceAccountImport) *corev1.Secret {
	i.t.Helper()
	i.awaitReason(imp, v1alpha1.ReasonImported)
	return i.awaitSecret(imp.Namespace, imp.Name+"-token")
}

// awaitReason returns the message of the Ready condition, and brings imp up to date.
func (i *importScene) awaitReason(imp *v1alpha1.ServiceAccountImport, reason v1alpha1.Reason) (message string) {
	i.t.Helper()
	var current v1alpha1.ServiceAccountImport
	i.eventually(func(c *assert.CollectT) {
		current = v1alpha1.ServiceAccountImport{}
		require.NoError(c, i.hub.Client.Get(i.t.Context(), client.ObjectKeyFromObject(imp), &current))
		require.Equal(c, current.Generation, current.Status.ObservedGeneration)
		ready := meta.FindStatusCondition(current.Status.Conditions, v1alpha1.ConditionReady)
		require.NotNil(c, ready)
		require.Equal(c, string(reason), ready.Reason, ready.Message)
		message = ready.Message
	})
	*imp = current
	return message
}

func (i *importScene) awaitRenewed(earlier *corev1.Secret) *corev1.Secret {
	i.t.Helper()
	return i.awaitSecret(earlier.Namespace, earlier.Name, func(c *assert.CollectT, secret *corev1.Secret) {
		assert.NotEmpty(c, secret.Data["token"])
		assert.NotEqual(c, earlier.Data["token"], secret.Data["token"])
	})
}

// userOf returns whom the source takes a Secret's token for, or "".
func (i *importScene) userOf(t require.TestingT, secret *corev1.Secret, audiences ...string) string {
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: string(secret.Data["token"]), Audiences: audiences}}
	require.NoError(t, i.from.Client.Create(i.t.Context(), review))
	return review.Status.User.Username
}

func (i *importScene) user(account string) string {
	return "system:serviceaccount:" + i.remote + ":" + account
}

// awaitRevoked may take the ten seconds for which a server remembers a good token.
func (i *importScene) awaitRevoked(secret *corev1.Secret) {
	i.t.Helper()
	i.eventually(func(c *assert.CollectT) { assert.Empty(c, i.userOf(c, secret)) })
}

func (i *importScene) asLink() client.Client {
	i.t.Helper()
	return clientWithTokenOf(i.t, i.linkSecret(), i.from)
}

func (i *importScene) file(name string, content []byte) string {
	i.t.Helper()
	path := filepath.Join(i.t.TempDir(), name)
	require.NoError(i.t, os.WriteFile(path, content, 0o600))
	return path
}

// mount writes a Secret's keys into a folder, as a kubelet would.
func (i *importScene) mount(secret *corev1.Secret, folder string) {
	i.t.Helper()
	for key, value := range secret.Data {
		require.NoError(i.t, os.WriteFile(filepath.Join(folder, key), value, 0o600))
	}
}

// importLine is a way to the source that can be cut.
type importLine struct {
	server string
	mu     sync.Mutex
	up     context.Context
	cut    context.CancelFunc
}

func (i *importScene) line() *importLine {
	l := &importLine{}
	l.mend(i.t.Context())
	l.server = new(switchboard).listen(i.t, func(conn net.Conn) {
		l.mu.Lock()
		up := l.up
		l.mu.Unlock()
		defer context.AfterFunc(up, func() { _ = conn.Close() })()
		relayTo(up, strings.TrimPrefix(i.from.Server(), "https://"))(conn)
	})
	return l
}

func (l *importLine) mend(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.up, l.cut = context.WithCancel(ctx)
}
