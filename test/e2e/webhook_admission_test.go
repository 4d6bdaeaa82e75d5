package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/pkg/imports"
	"kubeferry.dev/kubeferry/test/testbed"
)

// The subtests run in order on one hub, from the webhook's first start until its last replica has stopped.
func TestWebhook(t *testing.T) {
	t.Parallel()
	hub := testbed.NewHub(t, testbed.Options{})
	operator := hub.NewOperator(t, testbed.OperatorOptions{Flags: operatorFlags})
	_, err := hub.Kubectl(t.Context(), "apply", "-k", "config/webhook")
	require.NoError(t, err)
	replicas := []*testbed.Webhook{hub.NewWebhook(t), hub.NewWebhook(t)}
	require.NoError(t, replicas[0].Route(t.Context()))
	subtest := func(name string, test func(*testing.T, webhookEnv)) bool {
		return t.Run(name, func(t *testing.T) { test(t, newWebhookEnv(t, hub, operator, replicas)) })
	}

	require.True(t, subtest("replicas agree on a certificate, and are not ready before they serve it", testWebhookFirstStart))
	subtest("a pod that names two imports gets both in every container, once", testWebhookMounts)
	subtest("a client loads what is mounted, and logs in as the account", testWebhookClient)
	subtest("a pod that names a missing import is refused", testWebhookMissingImport)
	subtest("a pod may wait for a token, but not for someone else's Secret", testWebhookNoToken)
	subtest("a certificate is renewed while replicas with the old one stay trusted", testWebhookRenewal)
	subtest("a replica whose certificate the caBundle does not verify is not ready", testWebhookNewCA)
	subtest("applying it again keeps the certificate", testWebhookReapplied)
	subtest("it has the rights it needs and no more", testWebhookRights)
	subtest("it shares no object with the operator", testWebhookSharesNoObject)
	subtest("while it is down, only pods that name imports are refused", testWebhookDown)
	subtest("it runs without the operator and the CRDs, and says what is missing", testWebhookWithoutOperator)
}

func testWebhookMounts(t *testing.T, env webhookEnv) {
	long := "a.b-" + strings.Repeat("c", 59)
	env.importFrom("in-cluster", "lister", v1alpha1.ReasonImported)
	env.importFrom("in-cluster", long, v1alpha1.ReasonImported)
	pod := env.pod("lister, " + long + ",lister")
	pod.Name, pod.GenerateName = "", "client-"
	env.create(pod)

	for _, volume := range env.assertMounts(pod, "lister", long) {
		secret := env.awaitSecret(env.ns, volume.Secret.SecretName)
		assert.Len(t, volume.Secret.Items, len(secret.Data))
		for _, item := range volume.Secret.Items {
			assert.Contains(t, secret.Data, item.Key)
		}
	}

	again := env.pod("lister," + long)
	again.Spec = *pod.Spec.DeepCopy()
	env.create(again)
	assert.Equal(t, pod.Spec, again.Spec)
}

func testWebhookClient(t *testing.T, env webhookEnv) {
	env.importFrom("in-cluster", "lister", v1alpha1.ReasonImported)
	root := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(root, "lister"), 0o700))
	for key, value := range env.awaitSecret(env.ns, "lister-token").Data {
		require.NoError(t, os.WriteFile(filepath.Join(root, "lister", key), value, 0o600))
	}

	account, err := imports.Dir(root).Load("lister")
	require.NoError(t, err)
	require.Equal(t, env.hub.Server(), account.Config.Host)
	assert.Equal(t, env.ns, account.Namespace)
	remote, err := client.New(account.Config, client.Options{Scheme: testbed.Scheme})
	require.NoError(t, err)
	var review authenticationv1.SelfSubjectReview
	require.NoError(t, remote.Create(t.Context(), &review))
	assert.Equal(t, "system:serviceaccount:"+env.ns+":default", review.Status.UserInfo.Username)
}

func testWebhookMissingImport(t *testing.T, env webhookEnv) {
	env.importFrom("in-cluster", "lister", v1alpha1.ReasonImported)
	err := env.hub.Client.Create(t.Context(), env.pod("lister,typo"))
	require.ErrorContains(t, err, "ServiceAccountImport "+env.ns+"/typo does not exist; create it")
	require.ErrorContains(t, env.dryRunCreate(env.pod("other/lister")), "is not the name of a ServiceAccountImport")

	plain := env.pod("")
	env.create(plain)
	env.assertMounts(plain)
}

func testWebhookNoToken(t *testing.T, env webhookEnv) {
	env.importFrom("elsewhere", "early", v1alpha1.ReasonUnknownCluster)
	var warnings webhookWarnings
	config := rest.CopyConfig(env.hub.Config)
	config.WarningHandler = &warnings
	user, err := client.New(config, client.Options{Scheme: testbed.Scheme, Mapper: env.hub.Client.RESTMapper()})
	require.NoError(t, err)
	pod := env.pod("early")
	require.NoError(t, user.Create(t.Context(), pod))
	env.assertMounts(pod, "early")
	assert.Contains(t, strings.Join(warnings, "\n"), "early has no token yet (UnknownCluster)")

	env.create(newSecret(env.ns, "taken-token", map[string]string{"token": secretValue()}))
	env.importFrom("in-cluster", "taken", v1alpha1.ReasonConflict)
	assert.ErrorContains(t, env.dryRunCreate(env.pod("taken")), "has no Secret of its own")
}

func testWebhookRights(t *testing.T, env webhookEnv) {
	requests, err := env.hub.RequestsBy(testbed.WebhookUser)
	require.NoError(t, err)
	assert.NotEmpty(t, requests.Writes())
	assert.Empty(t, requests.Forbidden())
	for _, question := range []string{
		"get secrets -n " + env.ns, "create secrets -n " + testbed.WebhookName, "update mutatingwebhookconfigurations/other", "get pods -n " + env.ns,
	} {
		// kubectl exits 1 when the answer is no.
		answer, err := env.hub.Kubectl(t.Context(), strings.Fields("auth can-i --as "+testbed.WebhookUser+" "+question)...)
		assert.Equal(t, "no", strings.TrimSpace(answer), "%s: %v", question, err)
	}
}

func testWebhookSharesNoObject(t *testing.T, env webhookEnv) {
	deletes := func(folder string) []string {
		names, err := env.hub.Kubectl(t.Context(), "delete", "-k", folder, "--dry-run=server", "-o", "name")
		require.NoError(t, err)
		return strings.Fields(names)
	}
	operator, webhook := deletes("config/default"), deletes("config/webhook")
	assert.Contains(t, operator, "namespace/"+testbed.OperatorNamespace)
	assert.Contains(t, webhook, "namespace/"+testbed.WebhookName)
	assert.Empty(t, slices.DeleteFunc(webhook, func(name string) bool { return !slices.Contains(operator, name) }))
}

func testWebhookDown(t *testing.T, env webhookEnv) {
	env.importFrom("in-cluster", "lister", v1alpha1.ReasonImported)
	env.enable(testbed.WebhookName)
	for _, replica := range env.replicas {
		require.NoError(t, replica.Stop())
		assertNoSecretIn(t, "the webhook's log", replica.Logs())
	}
	require.ErrorContains(t, env.hub.Client.Create(t.Context(), env.pod("lister")), `failed calling webhook "imports.kubeferry.dev"`)

	plain, otherwise := env.pod(""), env.pod("")
	otherwise.Annotations = map[string]string{"team": "a"}
	env.create(plain, otherwise)

	// The webhook's own pods must meet the restricted level of its namespace, and must be admitted even with the label and
	// the annotation.
	var deployment appsv1.Deployment
	require.NoError(t, env.hub.Client.Get(t.Context(), client.ObjectKey{Namespace: testbed.WebhookName, Name: testbed.WebhookName}, &deployment))
	own := &corev1.Pod{ObjectMeta: env.pod("lister").ObjectMeta, Spec: deployment.Spec.Template.Spec}
	own.Namespace = testbed.WebhookName
	require.NoError(t, env.dryRunCreate(own))
	assert.Equal(t, new(true), own.Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem)
}

func testWebhookWithoutOperator(t *testing.T, env webhookEnv) {
	require.NoError(t, env.operator.Stop())
	_, err := env.hub.Kubectl(t.Context(), "delete", "-k", "config/default", "--wait=false") // No controller finishes the namespace.
	require.NoError(t, err)
	replica := env.hub.NewWebhook(t)
	env.awaitCertificate(replica, env.awaitTrusted())
	env.awaitServing(replica)
	env.eventually(func(c *assert.CollectT) {
		assert.ErrorContains(c, env.dryRunCreate(env.pod("lister")), "install kubeferry's CRDs")
	})
}
