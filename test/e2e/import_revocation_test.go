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

	runImport(t, "an import gets only what is granted to its namespace, and loses it with the grant", func(t *testing.T, i *importScene) {
		imp, secret := i.imported()
		stranger := i.namespace("stranger")
		for _, refused := range []*v1alpha1.ServiceAccountImport{
			i.declare(stranger, "pod-lister"),
			i.declare(i.team, "other"),
			i.declare(i.team, "pod-lister", func(spec *v1alpha1.ServiceAccountImportSpec) { spec.ClusterName = v1alpha1.InCluster }),
		} {
			assertExplains(t, i.awaitReason(refused, v1alpha1.ReasonNotAllowed), v1alpha1.AnnotationAllowImports)
		}
		assert.Empty(t, i.secretNames(stranger))
		assert.Equal(t, []string{secret.Name}, i.secretNames(i.team))
		trusted := i.awaitImported(i.declare(i.home, "pod-lister"))

		i.patch(imp, `spec: {suspend: true}`)
		i.patch(i.linkSecret(), `metadata: {annotations: {%s: null}}`, v1alpha1.AnnotationAllowImports)
		i.awaitReason(imp, v1alpha1.ReasonNotAllowed)
		assert.Empty(t, imp.Status.Secrets)
		i.awaitGone(secret)
		i.awaitRevoked(secret)
		assert.Equal(t, i.user("pod-lister"), i.userOf(t, trusted))
	})

	runImport(t, "a cluster under a context's raw name does not take its imports from the link", func(_ *testing.T, i *importScene) {
		raw := strings.ReplaceAll(i.cluster, "-", "_")
		byRawName := func(spec *v1alpha1.ServiceAccountImportSpec) { spec.ClusterName = raw }
		i.bootstrap(i.allow("pod-lister"))
		earlier := i.declare(i.team, "pod-lister", byRawName)
		secret := i.awaitImported(earlier)

		added := newSecret(testbed.OperatorNamespace, uniqueName("added"), map[string]string{"name": raw, "server": nowhere, "config": "{}"})
		added.Labels = i.linkSecret().Labels
		i.create(added)
		defer i.delete(added)
		i.catchUp()
		i.awaitImported(i.declare(i.team, "pod-lister", byRawName))
		i.patch(earlier, `spec: {lifetime: 1h}`)
		i.awaitRenewed(secret)
	})
}

func TestImportRevocation(t *testing.T) {
	t.Parallel()

	runImport(t, "a deleted import's token stops working, as does that of a deleted namespace", func(t *testing.T, i *importScene) {
		first, firstSecret := i.imported()
		secondSecret := i.awaitImported(i.declare(i.team, "pod-lister"))
		i.delete(first)
		i.awaitGone(firstSecret)
		assert.Equal(t, i.user("pod-lister"), i.userOf(t, secondSecret))

		namespace := newNamespace(i.team, nil)
		i.delete(namespace)
		i.awaitGone(namespace)
		i.awaitRevoked(firstSecret)
		i.awaitRevoked(secondSecret)
	})

	runImport(t, "an edit to the Secret's record does not save its token", func(_ *testing.T, i *importScene) {
		imp, secret := i.imported(i.allow("other"))
		i.patch(imp, `spec: {suspend: true}`)
		i.awaitReason(imp, v1alpha1.ReasonSuspended)
		edited := strings.Replace(secret.Annotations[v1alpha1.AnnotationImport], `"pod-lister"`, `"other"`, 1)
		i.patch(secret, `metadata: {annotations: {%s: %q}}`, v1alpha1.AnnotationImport, edited)
		i.delete(imp)
		i.awaitRevoked(secret)
	})

	runImport(t, "a tenant gets a day at most, and cannot shake off the record by suspending", func(t *testing.T, i *importScene) {
		i.bootstrap(i.allow("pod-lister"))
		imp := i.declare(i.team, "pod-lister", func(spec *v1alpha1.ServiceAccountImportSpec) {
			spec.Lifetime = &metav1.Duration{Duration: 1000 * time.Hour}
		})
		secret := i.awaitImported(imp)
		assert.WithinDuration(t, time.Now().Add(24*time.Hour), imp.Status.ExpirationTime.Time, 10*time.Minute)

		i.patch(imp, `spec: {suspend: true}`)
		i.awaitReason(imp, v1alpha1.ReasonSuspended)
		i.delete(secret)
		i.awaitRevoked(secret)
	})

	runImport(t, "an import deleted while its cluster is away goes at once, and is revoked later", func(t *testing.T, i *importScene) {
		line := i.line()
		imp, secret := i.imported("--source-server", line.server)
		line.cut()
		i.awaitReason(imp, v1alpha1.ReasonUnreachable)
		i.delete(imp)
		i.awaitGone(imp)
		i.awaitSecret(secret.Namespace, secret.Name, func(c *assert.CollectT, kept *corev1.Secret) { assert.Empty(c, kept.Data) })
		i.eventually(func(c *assert.CollectT) {
			var events corev1.EventList
			require.NoError(c, i.hub.Client.List(t.Context(), &events, client.InNamespace(i.team), client.MatchingFields{"reason": string(v1alpha1.ReasonNotRevoked)}))
			require.Len(c, events.Items, 1)
			assert.Contains(c, events.Items[0].Message, i.remote+"/"+v1alpha1.ImportAnchorPrefix)
		})

		line.mend(t.Context())
		i.awaitGone(secret)
		i.awaitRevoked(secret)
	})
}

func TestImportAcrossRestarts(t *testing.T) {
	t.Parallel()
	i := newImportScene(newPrivateScene(t, testbed.Options{}, "--leader-elect=false"), importSource.get(t))
	imp, secret := i.imported()
	doomed := i.declare(i.team, "pod-lister")
	doomedSecret := i.awaitImported(doomed)
	withdrawnSecret := i.awaitImported(i.declare(i.home, "pod-lister"))

	t.Run("a restart writes nothing, and revokes what was deleted meanwhile", func(t *testing.T) {
		require.NoError(t, i.operator.Stop())
		i.delete(doomed)
		require.NoError(t, i.operator.Restart(t.Context()))
		i.awaitGone(doomedSecret)
		i.awaitRevoked(doomedSecret)
		i.catchUp()
		i.assertUntouched(imp, secret)
	})

	t.Run("bootstrap revokes what it withdraws while the operator is down", func(t *testing.T) {
		require.NoError(t, i.operator.Stop())
		assert.Contains(t, i.bootstrap("--allow=").stdout, "Secret "+i.remote+"/"+v1alpha1.ImportAnchorPrefix)
		i.awaitRevoked(withdrawnSecret)

		i.bootstrap(i.allow("pod-lister"))
		require.NoError(t, i.operator.Restart(t.Context()))
		secret = i.awaitRenewed(secret)
	})

	t.Run("deleting the CRD keeps the Secret, and its token", func(t *testing.T) {
		crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("", "serviceaccountimports.kubeferry.dev")}
		i.delete(crd)
		i.awaitGone(crd)
		i.catchUp()
		assert.Never(t, func() bool { _, err := i.current(secret); return err != nil }, 2*time.Second, pollInterval)
		i.assertUntouched(secret)
		assert.Equal(t, i.user("pod-lister"), i.userOf(t, secret))
	})
}
