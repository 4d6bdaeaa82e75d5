package e2e

import (
	"bytes"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// importSpy records the last credential that a client sent.
type importSpy struct {
	next http.RoundTripper
	sent atomic.Value
}

func (s *importSpy) RoundTrip(req *http.Request) (*http.Response, error) {
	s.sent.Store(req.Header.Get("Authorization"))
	return s.next.RoundTrip(req)
}

func TestImportServesPlainClientGo(t *testing.T) {
	t.Parallel()
	i := newImportScene(newScene(t), importSource.get(t))
	imp, secret := i.imported()
	folder := t.TempDir()
	i.mount(secret, folder)

	require.Contains(t, string(secret.Data["config"]), "tokenFile: /var/run/secrets/admiralty.io/serviceaccountimports/"+imp.Name+"/token\n")
	loader, err := clientcmd.NewClientConfigFromBytes(bytes.ReplaceAll(secret.Data["config"], []byte(v1alpha1.ImportMountRoot+"/"+imp.Name), []byte(folder)))
	require.NoError(t, err)
	config, err := loader.ClientConfig()
	require.NoError(t, err)
	namespace, _, err := loader.Namespace()
	require.NoError(t, err)
	var spy importSpy
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { spy.next = next; return &spy })
	core := kubernetes.NewForConfigOrDie(config).CoreV1()

	pod := &corev1.Pod{ObjectMeta: named(i.remote, "web"), Spec: corev1.PodSpec{ServiceAccountName: "other", Containers: []corev1.Container{{Name: "web", Image: "web"}}}}
	require.NoError(t, i.from.Client.Create(t.Context(), pod))
	pods, err := core.Pods(namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Len(t, pods.Items, 1)
	assert.Equal(t, pod.UID, pods.Items[0].UID)

	_, elsewhere := core.Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
	_, secrets := core.Secrets(namespace).List(t.Context(), metav1.ListOptions{})
	for _, err := range []error{elsewhere, secrets, core.Pods(namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{})} {
		assert.True(t, apierrors.IsForbidden(err), "%v", err)
	}

	i.patch(imp, `spec: {lifetime: 1h}`)
	renewed := i.awaitRenewed(secret)
	assert.Equal(t, secret.UID, renewed.UID)
	i.mount(renewed, folder)
	i.eventually(func(c *assert.CollectT) {
		_, err := core.Pods(namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err, "the running client must never be locked out")
		assert.Equal(c, "Bearer "+string(renewed.Data["token"]), spy.sent.Load())
	})
}

func TestImportToken(t *testing.T) {
	t.Parallel()

	runImport(t, "a manifest of multicluster-service-account needs only another apiVersion", func(t *testing.T, i *importScene) {
		i.bootstrap(i.allow("pod-lister"))
		require.NoError(t, i.hub.Apply(t.Context(), `
apiVersion: kubeferry.dev/v1alpha1
kind: ServiceAccountImport
metadata:
  name: cluster2-default-pod-lister
  namespace: `+i.team+`
spec:
  clusterName: `+i.cluster+`
  namespace: `+i.remote+`
  name: pod-lister
`))
		imp := &v1alpha1.ServiceAccountImport{ObjectMeta: named(i.team, "cluster2-default-pod-lister")}
		secret := i.awaitImported(imp)

		assert.Equal(t, []v1alpha1.SecretName{{Name: secret.Name}}, imp.Status.Secrets)
		assert.WithinDuration(t, time.Now().Add(12*time.Hour), imp.Status.ExpirationTime.Time, 10*time.Minute)
		assert.Equal(t, imp.Name, secret.Labels["multicluster.admiralty.io/service-account-import.name"])
		assert.Equal(t, []string{"ca.crt", "config", "namespace", "server", "token"}, slices.Sorted(maps.Keys(secret.Data)))
		assert.Equal(t, i.remote, string(secret.Data["namespace"]))
		assert.Equal(t, i.from.Server(), string(secret.Data["server"]))
		assert.Equal(t, i.from.CA(), secret.Data["ca.crt"])
	})

	t.Run("it is renewed in place at half of the life that was granted", func(t *testing.T) {
		t.Parallel()
		clock := newJumpingClock(t)
		s := newSceneWithClock(t, clock)
		i := newImportScene(s, s.hub.Cluster)
		imp := i.declare(i.home, "pod-lister", func(spec *v1alpha1.ServiceAccountImportSpec) { spec.ClusterName = v1alpha1.InCluster })
		secret := i.awaitImported(imp)

		clock.jump(spareTokenLife/2 - 5*time.Minute)
		i.catchUp()
		i.assertUntouched(secret)

		clock.jump(5 * time.Minute)
		renewed := i.awaitRenewed(secret)
		assert.Equal(t, secret.UID, renewed.UID)
		assert.Equal(t, i.user("pod-lister"), i.userOf(t, renewed))
		assert.Equal(t, i.user("pod-lister"), i.userOf(t, secret), "pods take a while to see the new token")
	})

	runImport(t, "a token for other audiences is good for those alone", func(t *testing.T, i *importScene) {
		i.bootstrap(i.allow("pod-lister"))
		secret := i.awaitImported(i.declare(i.team, "pod-lister", func(spec *v1alpha1.ServiceAccountImportSpec) { spec.Audiences = []string{"vault"} }))
		assert.Equal(t, i.user("pod-lister"), i.userOf(t, secret, "vault"))
		assert.Empty(t, i.userOf(t, secret))
	})

	runImport(t, "a suspended import keeps its token, and a changed account revokes it", func(t *testing.T, i *importScene) {
		imp, secret := i.imported(i.allow("other"))
		i.patch(imp, `spec: {name: other, suspend: true}`)
		i.awaitReason(imp, v1alpha1.ReasonSuspended)
		i.assertUntouched(secret)

		i.patch(imp, `spec: {suspend: false}`)
		assert.Equal(t, i.user("other"), i.userOf(t, i.awaitRenewed(secret)))
		i.awaitRevoked(secret)
	})

	runImport(t, "a missing account is reported, and imported once it exists", func(t *testing.T, i *importScene) {
		assert.Contains(t, i.bootstrap(i.allow("late")).stderr, "no ServiceAccount "+i.remote+"/late")
		imp := i.declare(i.team, "late")
		assertExplains(t, i.awaitReason(imp, v1alpha1.ReasonSourceGone), i.remote+"/late")
		require.NoError(t, i.from.Client.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: named(i.remote, "late")}))
		assert.Equal(t, i.user("late"), i.userOf(t, i.awaitImported(imp)))
	})

	runImport(t, "someone else's Secret of the same name is left alone", func(t *testing.T, i *importScene) {
		i.bootstrap(i.allow("pod-lister"))
		foreign := newSecret(i.team, "taken-token", map[string]string{"token": secretValue()})
		imp := &v1alpha1.ServiceAccountImport{ObjectMeta: named(i.team, "taken"), Spec: v1alpha1.ServiceAccountImportSpec{
			ClusterName: i.cluster, Namespace: v1alpha1.NamespaceName(i.remote), Name: "pod-lister",
		}}
		i.create(foreign, imp)
		assertExplains(t, i.awaitReason(imp, v1alpha1.ReasonConflict), keyOf(foreign))
		i.assertUntouched(foreign)

		i.delete(foreign)
		assert.Equal(t, i.user("pod-lister"), i.userOf(t, i.awaitImported(imp)))
	})

	runImport(t, "an edited or deleted Secret is made right again", func(t *testing.T, i *importScene) {
		_, secret := i.imported()
		i.patch(secret, `stringData: {token: spoilt, server: spoilt}`)
		secret = i.awaitRenewed(secret)
		assert.Equal(t, i.from.Server(), string(secret.Data["server"]))
		i.delete(secret)
		assert.Equal(t, i.user("pod-lister"), i.userOf(t, i.awaitRenewed(secret)))
	})

	runImport(t, "an unreachable or unknown source is a condition, and the last token stays", func(t *testing.T, i *importScene) {
		line := i.line()
		imp, secret := i.imported("--source-server", line.server)
		line.cut()
		assertExplains(t, i.awaitReason(imp, v1alpha1.ReasonUnreachable), i.cluster)
		i.assertUntouched(secret)

		i.delete(i.linkSecret())
		assertExplains(t, i.awaitReason(imp, v1alpha1.ReasonUnknownCluster), i.cluster)
		assert.NotEmpty(t, imp.Status.Secrets)

		line.mend(t.Context())
		i.bootstrap("--source-server", line.server, i.allow("pod-lister"))
		i.awaitImported(imp)
		i.assertUntouched(secret)
	})
}
