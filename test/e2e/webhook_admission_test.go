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

// The subtests take turns on one hub, from the webhook's first start to its last replica's end.
func TestWebhook(t *testing.T) {
	t.Parallel()
	hub := testbed.NewHub(t, testbed.Options{})
	operator := hub.NewOperator(t, testbed.OperatorOptions{Flags: sceneFlags})
	_, err := hub.Kubectl(t.Context(), "apply", "-k", "config/webhook")
	require.NoError(t, err)
	replicas := []*testbed.Webhook{hub.NewWebhook(t), hub.NewWebhook(t)}
	require.NoError(t, replicas[0].Route(t.Context()))
	play := func(name string, test func(*testing.T, webhookScene)) bool {
		return t.Run(name, func(t *testing.T) { test(t, newWebhookScene(t, hub, operator, replicas)) })
	}

	require.True(t, play("replicas agree on a certificate, and are not ready before they serve it", webhookFirstStart))
	play("a pod that names two imports gets both in every container, once", webhookMounts)
	play("a client loads what is mounted, and logs in as the account", webhookClient)
	play("a pod that names a missing import is refused", webhookMissingImport)
	play("a pod may wait for a token, but not for someone else's Secret", webhookNoToken)
	play("a certificate is renewed while replicas with the old one stay trusted", webhookRenewal)
	play("a replica whose certificate the caBundle does not verify is not ready", webhookNewCA)
	play("applying it again keeps the certificate", webhookReapplied)
	play("it has the rights it needs and no more", webhookRights)
	play("it shares no object with the operator", webhookApart)
	play("while it is down, only pods that name imports are refused", webhookDown)
	play("it runs without the operator and the CRDs, and says what is missing", webhookAlone)
}

func webhookMounts(t *testing.T, s webhookScene) {
	long := "a.b-" + strings.Repeat("c", 59)
	s.importFrom("in-cluster", "lister", v1alpha1.ReasonImported)
	s.importFrom("in-cluster", long, v1alpha1.ReasonImported)
	pod := s.pod("lister, " + long + ",lister")
	pod.Name, pod.GenerateName = "", "client-"
	s.create(pod)

	for _, volume := range s.assertMounts(pod, "lister", long) {
		secret := s.awaitSecret(s.home, volume.Secret.SecretName)
		assert.Len(t, volume.Secret.Items, len(secret.Data))
		for _, item := range volume.Secret.Items {
			assert.Contains(t, secret.Data, item.Key)
		}
	}

	again := s.pod("lister," + long)
	again.Spec = *pod.Spec.DeepCopy()
	s.create(again)
	assert.Equal(t, pod.Spec, again.Spec)
}

func webhookClient(t *testing.T, s webhookScene) {
	s.importFrom("in-cluster", "lister", v1alpha1.ReasonImported)
	root := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(root, "lister"), 0o700))
	for key, value := range s.awaitSecret(s.home, "lister-token").Data {
		require.NoError(t, os.WriteFile(filepath.Join(root, "lister", key), value, 0o600))
	}

	account, err := imports.Dir(root).Load("lister")
	require.NoError(t, err)
	require.Equal(t, s.hub.Server(), account.Config.Host)
	assert.Equal(t, s.home, account.Namespace)
	remote, err := client.New(account.Config, client.Options{Scheme: testbed.Scheme})
	require.NoError(t, err)
	var review authenticationv1.SelfSubjectReview
	require.NoError(t, remote.Create(t.Context(), &review))
	assert.Equal(t, "system:serviceaccount:"+s.home+":default", review.Status.UserInfo.Username)
}

func webhookMissingImport(t *testing.T, s webhookScene) {
	s.importFrom("in-cluster", "lister", v1alpha1.ReasonImported)
	err := s.hub.Client.Create(t.Context(), s.pod("lister,typo"))
	require.ErrorContains(t, err, "ServiceAccountImport "+s.home+"/typo does not exist; create it")
	require.ErrorContains(t, s.try(s.pod("other/lister")), "is not the name of a ServiceAccountImport")

	plain := s.pod("")
	s.create(plain)
	s.assertMounts(plain)
}

func webhookNoToken(t *testing.T, s webhookScene) {
	s.importFrom("elsewhere", "early", v1alpha1.ReasonUnknownCluster)
	var warnings webhookWarnings
	config := rest.CopyConfig(s.hub.Config)
	config.WarningHandler = &warnings
	user, err := client.New(config, client.Options{Scheme: testbed.Scheme, Mapper: s.hub.Client.RESTMapper()})
	require.NoError(t, err)
	pod := s.pod("early")
	require.NoError(t, user.Create(t.Context(), pod))
	s.assertMounts(pod, "early")
	assert.Contains(t, strings.Join(warnings, "\n"), "early has no token yet (UnknownCluster)")

	s.create(newSecret(s.home, "taken-token", map[string]string{"token": secretValue()}))
	s.importFrom("in-cluster", "taken", v1alpha1.ReasonConflict)
	assert.ErrorContains(t, s.try(s.pod("taken")), "has no Secret of its own")
}

func webhookRights(t *testing.T, s webhookScene) {
	requests, err := s.hub.RequestsBy(testbed.WebhookUser)
	require.NoError(t, err)
	assert.NotEmpty(t, requests.Writes())
	assert.Empty(t, requests.Forbidden())
	for _, question := range []string{
		"get secrets -n " + s.home, "create secrets -n " + testbed.WebhookName, "update mutatingwebhookconfigurations/other", "get pods -n " + s.home,
	} {
		// kubectl exits 1 when the answer is no.
		answer, err := s.hub.Kubectl(t.Context(), strings.Fields("auth can-i --as "+testbed.WebhookUser+" "+question)...)
		assert.Equal(t, "no", strings.TrimSpace(answer), "%s: %v", question, err)
	}
}

func webhookApart(t *testing.T, s webhookScene) {
	deletes := func(folder string) []string {
		names, err := s.hub.Kubectl(t.Context(), "delete", "-k", folder, "--dry-run=server", "-o", "name")
		require.NoError(t, err)
		return strings.Fields(names)
	}
	operator, webhook := deletes("config/default"), deletes("config/webhook")
	assert.Contains(t, operator, "namespace/"+testbed.OperatorNamespace)
	assert.Contains(t, webhook, "namespace/"+testbed.WebhookName)
	assert.Empty(t, slices.DeleteFunc(webhook, func(name string) bool { return !slices.Contains(operator, name) }))
}

func webhookDown(t *testing.T, s webhookScene) {
	s.importFrom("in-cluster", "lister", v1alpha1.ReasonImported)
	s.enable(testbed.WebhookName)
	for _, replica := range s.replicas {
		require.NoError(t, replica.Stop())
		assertNoSecretIn(t, "the webhook's log", replica.Logs())
	}
	require.ErrorContains(t, s.hub.Client.Create(t.Context(), s.pod("lister")), `failed calling webhook "imports.kubeferry.dev"`)

	plain, otherwise := s.pod(""), s.pod("")
	otherwise.Annotations = map[string]string{"team": "a"}
	s.create(plain, otherwise)

	// Its namespace enforces the restricted level, and even the label and the annotation do not hold its pods up.
	var deployment appsv1.Deployment
	require.NoError(t, s.hub.Client.Get(t.Context(), client.ObjectKey{Namespace: testbed.WebhookName, Name: testbed.WebhookName}, &deployment))
	own := &corev1.Pod{ObjectMeta: s.pod("lister").ObjectMeta, Spec: deployment.Spec.Template.Spec}
	own.Namespace = testbed.WebhookName
	require.NoError(t, s.try(own))
	assert.Equal(t, new(true), own.Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem)
}

func webhookAlone(t *testing.T, s webhookScene) {
	require.NoError(t, s.operator.Stop())
	_, err := s.hub.Kubectl(t.Context(), "delete", "-k", "config/default", "--wait=false") // No controller finishes the namespace.
	require.NoError(t, err)
	replica := s.hub.NewWebhook(t)
	s.awaitCertificate(replica, s.awaitTrusted())
	s.awaitServing(replica)
	s.eventually(func(c *assert.CollectT) { assert.ErrorContains(c, s.try(s.pod("lister")), "install kubeferry's CRDs") })
}
