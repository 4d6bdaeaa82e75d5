package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

func TestImportTrust(t *testing.T) {
	t.Parallel()

	runImport(t, "an import gets only what is granted to its namespace, and loses it with the grant", func(t *testing.T, env *importEnv) {
		imp, secret := env.bootstrapAndImport()
		ungranted := env.createNamespace("stranger")
		for _, refused := range []*v1alpha1.ServiceAccountImport{
			env.createImport(ungranted, "pod-lister"),
			env.createImport(env.team, "other"),
			env.createImport(env.team, "pod-lister", func(spec *v1alpha1.ServiceAccountImportSpec) { spec.ClusterName = v1alpha1.InCluster }),
		} {
			assertCauseAndRemedy(t, env.awaitReason(refused, v1alpha1.ReasonNotAllowed), v1alpha1.AnnotationAllowImports)
		}
		assert.Empty(t, env.secretNames(ungranted))
		assert.Equal(t, []string{secret.Name}, env.secretNames(env.team))
		trusted := env.awaitImported(env.createImport(env.ns, "pod-lister"))

		env.patch(imp, `spec: {suspend: true}`)
		env.patch(env.linkSecret(), `metadata: {annotations: {%s: null}}`, v1alpha1.AnnotationAllowImports)
		env.awaitReason(imp, v1alpha1.ReasonNotAllowed)
		assert.Empty(t, imp.Status.Secrets)
		env.awaitGone(secret)
		env.awaitRevoked(secret)
		assert.Equal(t, env.user("pod-lister"), env.userOf(t, trusted))
	})

	runImport(t, "a cluster under a context's raw name does not take its imports from the link", func(_ *testing.T, env *importEnv) {
		raw := strings.ReplaceAll(env.cluster, "-", "_")
		byRawName := func(spec *v1alpha1.ServiceAccountImportSpec) { spec.ClusterName = raw }
		env.bootstrap(env.allowFlag("pod-lister"))
		earlier := env.createImport(env.team, "pod-lister", byRawName)
		secret := env.awaitImported(earlier)

		added := newSecret(testbed.OperatorNamespace, uniqueName("added"), map[string]string{"name": raw, "server": closedPortURL, "config": "{}"})
		added.Labels = env.linkSecret().Labels
		env.create(added)
		defer env.delete(added)
		env.awaitRegistrationSync()
		env.awaitImported(env.createImport(env.team, "pod-lister", byRawName))
		env.patch(earlier, `spec: {lifetime: 1h}`)
		env.awaitRenewed(secret)
	})
}

func TestImportRevocation(t *testing.T) {
	t.Parallel()

	runImport(t, "a deleted import's token stops working, as does that of a deleted namespace", func(t *testing.T, env *importEnv) {
		first, firstSecret := env.bootstrapAndImport()
		secondSecret := env.awaitImported(env.createImport(env.team, "pod-lister"))
		env.delete(first)
		env.awaitGone(firstSecret)
		assert.Equal(t, env.user("pod-lister"), env.userOf(t, secondSecret))

		namespace := newNamespace(env.team, nil)
		env.delete(namespace)
		env.awaitGone(namespace)
		env.awaitRevoked(firstSecret)
		env.awaitRevoked(secondSecret)
	})

	runImport(t, "an edit to the Secret's record does not prevent revocation", func(_ *testing.T, env *importEnv) {
		imp, secret := env.bootstrapAndImport(env.allowFlag("other"))
		env.patch(imp, `spec: {suspend: true}`)
		env.awaitReason(imp, v1alpha1.ReasonSuspended)
		edited := strings.Replace(secret.Annotations[v1alpha1.AnnotationImport], `"pod-lister"`, `"other"`, 1)
		env.patch(secret, `metadata: {annotations: {%s: %q}}`, v1alpha1.AnnotationImport, edited)
		env.delete(imp)
		env.awaitRevoked(secret)
	})

	runImport(t, "a tenant gets a day at most, and cannot avoid revocation by suspending", func(t *testing.T, env *importEnv) {
		env.bootstrap(env.allowFlag("pod-lister"))
		imp := env.createImport(env.team, "pod-lister", func(spec *v1alpha1.ServiceAccountImportSpec) {
			spec.Lifetime = &metav1.Duration{Duration: 1000 * time.Hour}
		})
		secret := env.awaitImported(imp)
		assert.WithinDuration(t, time.Now().Add(24*time.Hour), imp.Status.ExpirationTime.Time, 10*time.Minute)

		env.patch(imp, `spec: {suspend: true}`)
		env.awaitReason(imp, v1alpha1.ReasonSuspended)
		env.delete(secret)
		env.awaitRevoked(secret)
	})

	runImport(t, "an import deleted while its cluster is unreachable loses its token at once, and is revoked later", func(t *testing.T, env *importEnv) {
		proxy := env.startProxy()
		imp, secret := env.bootstrapAndImport("--source-server", proxy.server)
		proxy.cut()
		env.awaitReason(imp, v1alpha1.ReasonUnreachable)
		env.delete(imp)
		env.awaitGone(imp)
		env.awaitSecret(secret.Namespace, secret.Name, func(c *assert.CollectT, kept *corev1.Secret) { assert.Empty(c, kept.Data) })
		env.eventually(func(c *assert.CollectT) {
			var events corev1.EventList
			require.NoError(c, env.hub.Client.List(t.Context(), &events, client.InNamespace(env.team), client.MatchingFields{"reason": string(v1alpha1.ReasonNotRevoked)}))
			require.Len(c, events.Items, 1)
			assert.Contains(c, events.Items[0].Message, env.remoteNS+"/"+v1alpha1.ImportAnchorPrefix)
		})

		proxy.restore(t.Context())
		env.awaitGone(secret)
		env.awaitRevoked(secret)
	})
}

func TestImportAcrossRestarts(t *testing.T) {
	t.Parallel()
	env := newImportEnv(newPrivateEnv(t, testbed.Options{}, "--leader-elect=false"), sharedSourceCluster.get(t))
	imp, secret := env.bootstrapAndImport()
	toDelete := env.createImport(env.team, "pod-lister")
	toDeleteSecret := env.awaitImported(toDelete)
	withdrawnSecret := env.awaitImported(env.createImport(env.ns, "pod-lister"))

	t.Run("a restart writes nothing, and revokes what was deleted meanwhile", func(t *testing.T) {
		require.NoError(t, env.operator.Stop())
		env.delete(toDelete)
		require.NoError(t, env.operator.Restart(t.Context()))
		env.awaitGone(toDeleteSecret)
		env.awaitRevoked(toDeleteSecret)
		env.awaitRegistrationSync()
		env.assertUnchanged(imp, secret)
	})

	t.Run("bootstrap revokes what it withdraws while the operator is down", func(t *testing.T) {
		require.NoError(t, env.operator.Stop())
		assert.Contains(t, env.bootstrap("--allow=").stdout, "Secret "+env.remoteNS+"/"+v1alpha1.ImportAnchorPrefix)
		env.awaitRevoked(withdrawnSecret)

		env.bootstrap(env.allowFlag("pod-lister"))
		require.NoError(t, env.operator.Restart(t.Context()))
		secret = env.awaitRenewed(secret)
	})

	t.Run("deleting the CRD keeps the Secret, and its token", func(t *testing.T) {
		crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("", "serviceaccountimports.kubeferry.dev")}
		env.delete(crd)
		env.awaitGone(crd)
		env.awaitRegistrationSync()
		assert.Never(t, func() bool { _, err := env.current(secret); return err != nil }, 2*time.Second, pollInterval)
		env.assertUnchanged(secret)
		assert.Equal(t, env.user("pod-lister"), env.userOf(t, secret))
	})
}
