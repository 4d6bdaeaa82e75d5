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

// authRecorder records the last credential that a client sent.
type authRecorder struct {
	next http.RoundTripper
	sent atomic.Value
}

func (r *authRecorder) RoundTrip(req *http.Request) (*http.Response, error) {
	r.sent.Store(req.Header.Get("Authorization"))
	return r.next.RoundTrip(req)
}

func TestImportServesPlainClientGo(t *testing.T) {
	t.Parallel()
	env := newImportEnv(newEnv(t), sharedSourceCluster.get(t))
	imp, secret := env.bootstrapAndImport()
	folder := t.TempDir()
	env.mount(secret, folder)

	require.Contains(t, string(secret.Data["config"]), "tokenFile: /var/run/secrets/admiralty.io/serviceaccountimports/"+imp.Name+"/token\n")
	loader, err := clientcmd.NewClientConfigFromBytes(bytes.ReplaceAll(secret.Data["config"], []byte(v1alpha1.ImportMountRoot+"/"+imp.Name), []byte(folder)))
	require.NoError(t, err)
	config, err := loader.ClientConfig()
	require.NoError(t, err)
	namespace, _, err := loader.Namespace()
	require.NoError(t, err)
	var recorder authRecorder
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { recorder.next = next; return &recorder })
	core := kubernetes.NewForConfigOrDie(config).CoreV1()

	pod := &corev1.Pod{ObjectMeta: named(env.remoteNS, "web"), Spec: corev1.PodSpec{ServiceAccountName: "other", Containers: []corev1.Container{{Name: "web", Image: "web"}}}}
	require.NoError(t, env.sourceCluster.Client.Create(t.Context(), pod))
	pods, err := core.Pods(namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Len(t, pods.Items, 1)
	assert.Equal(t, pod.UID, pods.Items[0].UID)

	_, elsewhere := core.Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
	_, secrets := core.Secrets(namespace).List(t.Context(), metav1.ListOptions{})
	for _, err := range []error{elsewhere, secrets, core.Pods(namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{})} {
		assert.True(t, apierrors.IsForbidden(err), "%v", err)
	}

	env.patch(imp, `spec: {lifetime: 1h}`)
	renewed := env.awaitRenewed(secret)
	assert.Equal(t, secret.UID, renewed.UID)
	env.mount(renewed, folder)
	env.eventually(func(c *assert.CollectT) {
		_, err := core.Pods(namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err, "the running client must never be locked out")
		assert.Equal(c, "Bearer "+string(renewed.Data["token"]), recorder.sent.Load())
	})
}

func TestImportToken(t *testing.T) {
	t.Parallel()

	runImport(t, "a manifest of multicluster-service-account needs only another apiVersion", func(t *testing.T, env *importEnv) {
		env.bootstrap(env.allowFlag("pod-lister"))
		require.NoError(t, env.hub.Apply(t.Context(), `
apiVersion: kubeferry.dev/v1alpha1
kind: ServiceAccountImport
metadata:
  name: cluster2-default-pod-lister
  namespace: `+env.team+`
spec:
  clusterName: `+env.cluster+`
  namespace: `+env.remoteNS+`
  name: pod-lister
`))
		imp := &v1alpha1.ServiceAccountImport{ObjectMeta: named(env.team, "cluster2-default-pod-lister")}
		secret := env.awaitImported(imp)

		assert.Equal(t, []v1alpha1.SecretName{{Name: secret.Name}}, imp.Status.Secrets)
		assert.WithinDuration(t, time.Now().Add(12*time.Hour), imp.Status.ExpirationTime.Time, 10*time.Minute)
		assert.Equal(t, imp.Name, secret.Labels["multicluster.admiralty.io/service-account-import.name"])
		assert.Equal(t, []string{"ca.crt", "config", "namespace", "server", "token"}, slices.Sorted(maps.Keys(secret.Data)))
		assert.Equal(t, env.remoteNS, string(secret.Data["namespace"]))
		assert.Equal(t, env.sourceCluster.Server(), string(secret.Data["server"]))
		assert.Equal(t, env.sourceCluster.CA(), secret.Data["ca.crt"])
	})

	t.Run("it is renewed in place at half of the life that was granted", func(t *testing.T) {
		t.Parallel()
		clock := newOffsetClock(t)
		base := newEnvWithClock(t, clock)
		env := newImportEnv(base, base.hub.Cluster)
		imp := env.createImport(env.ns, "pod-lister", func(spec *v1alpha1.ServiceAccountImportSpec) { spec.ClusterName = v1alpha1.InCluster })
		secret := env.awaitImported(imp)

		clock.advance(maxTokenLifetime/2 - 5*time.Minute)
		env.awaitRegistrationSync()
		env.assertUnchanged(secret)

		clock.advance(5 * time.Minute)
		renewed := env.awaitRenewed(secret)
		assert.Equal(t, secret.UID, renewed.UID)
		assert.Equal(t, env.user("pod-lister"), env.userOf(t, renewed))
		assert.Equal(t, env.user("pod-lister"), env.userOf(t, secret), "pods take a while to see the new token")
	})

	runImport(t, "a token for other audiences is good for those alone", func(t *testing.T, env *importEnv) {
		env.bootstrap(env.allowFlag("pod-lister"))
		secret := env.awaitImported(env.createImport(env.team, "pod-lister", func(spec *v1alpha1.ServiceAccountImportSpec) { spec.Audiences = []string{"vault"} }))
		assert.Equal(t, env.user("pod-lister"), env.userOf(t, secret, "vault"))
		assert.Empty(t, env.userOf(t, secret))
	})

	runImport(t, "a suspended import keeps its token, and a changed account revokes it", func(t *testing.T, env *importEnv) {
		imp, secret := env.bootstrapAndImport(env.allowFlag("other"))
		env.patch(imp, `spec: {name: other, suspend: true}`)
		env.awaitReason(imp, v1alpha1.ReasonSuspended)
		env.assertUnchanged(secret)

		env.patch(imp, `spec: {suspend: false}`)
		assert.Equal(t, env.user("other"), env.userOf(t, env.awaitRenewed(secret)))
		env.awaitRevoked(secret)
	})

	runImport(t, "a missing account is reported, and imported once it exists", func(t *testing.T, env *importEnv) {
		assert.Contains(t, env.bootstrap(env.allowFlag("late")).stderr, "no ServiceAccount "+env.remoteNS+"/late")
		imp := env.createImport(env.team, "late")
		assertCauseAndRemedy(t, env.awaitReason(imp, v1alpha1.ReasonSourceGone), env.remoteNS+"/late")
		require.NoError(t, env.sourceCluster.Client.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: named(env.remoteNS, "late")}))
		assert.Equal(t, env.user("late"), env.userOf(t, env.awaitImported(imp)))
	})

	runImport(t, "someone else's Secret of the same name is left alone", func(t *testing.T, env *importEnv) {
		env.bootstrap(env.allowFlag("pod-lister"))
		foreign := newSecret(env.team, "taken-token", map[string]string{"token": secretValue()})
		imp := &v1alpha1.ServiceAccountImport{ObjectMeta: named(env.team, "taken"), Spec: v1alpha1.ServiceAccountImportSpec{
			ClusterName: env.cluster, Namespace: v1alpha1.NamespaceName(env.remoteNS), Name: "pod-lister",
		}}
		env.create(foreign, imp)
		assertCauseAndRemedy(t, env.awaitReason(imp, v1alpha1.ReasonConflict), keyOf(foreign))
		env.assertUnchanged(foreign)

		env.delete(foreign)
		assert.Equal(t, env.user("pod-lister"), env.userOf(t, env.awaitImported(imp)))
	})

	runImport(t, "an edited or deleted Secret is repaired", func(t *testing.T, env *importEnv) {
		_, secret := env.bootstrapAndImport()
		env.patch(secret, `stringData: {token: spoilt, server: spoilt}`)
		secret = env.awaitRenewed(secret)
		assert.Equal(t, env.sourceCluster.Server(), string(secret.Data["server"]))
		env.delete(secret)
		assert.Equal(t, env.user("pod-lister"), env.userOf(t, env.awaitRenewed(secret)))
	})

	runImport(t, "an unreachable or unknown source is a condition, and the last token stays", func(t *testing.T, env *importEnv) {
		proxy := env.startProxy()
		imp, secret := env.bootstrapAndImport("--source-server", proxy.server)
		proxy.cut()
		assertCauseAndRemedy(t, env.awaitReason(imp, v1alpha1.ReasonUnreachable), env.cluster)
		env.assertUnchanged(secret)

		env.delete(env.linkSecret())
		assertCauseAndRemedy(t, env.awaitReason(imp, v1alpha1.ReasonUnknownCluster), env.cluster)
		assert.NotEmpty(t, imp.Status.Secrets)

		proxy.restore(t.Context())
		env.bootstrap("--source-server", proxy.server, env.allowFlag("pod-lister"))
		env.awaitImported(imp)
		env.assertUnchanged(secret)
	})
}
