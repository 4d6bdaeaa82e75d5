package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/argocd"
)

// applicationSet does not set preserveResourcesOnDeletion, so the workload is deleted if the operator ever removes a
// selected label by mistake.
const applicationSet = `{
	goTemplate: true,
	generators: [{clusters: {selector: {matchLabels: {env: prod}}}}],
	template: {
		metadata: {name: "{{ .name }}-%[1]s"},
		spec: {
			project: default,
			source: {repoURL: %[2]q, targetRevision: HEAD, path: %[1]s},
			destination: {name: "{{ .name }}", namespace: default},
			syncPolicy: {automated: {selfHeal: %[3]t}}}}}`

// Each step builds on the one before. The steps check the workload cluster itself, because an Application stays Synced even
// when its cluster has been replaced by an empty one.
//
// The test is not parallel. Argo CD gives a new API server 32 seconds to build its OpenAPI document, which a dozen other tests can prevent.
func TestRealArgoCD(t *testing.T) {
	// Each ConfigMap has its own ApplicationSet, folder in git and Application.
	const healing, waiting = "with-self-heal", "without-self-heal"

	env := newPrivateEnv(t, testbed.Options{})
	env.argocdNS = argocd.Namespace
	workload := testbed.NewCluster(t, testbed.Options{Controllers: true}) // Argo CD's deletes need a garbage collector
	files := map[string]string{}
	for _, name := range []string{healing, waiting} {
		files[name+"/configmap.yaml"] = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\n"
	}
	repository, err := argocd.New(t, env.hub.Cluster).NewRepository(t.Context(), files)
	require.NoError(t, err)
	for name, selfHeal := range map[string]bool{healing: true, waiting: false} {
		key := client.ObjectKey{Namespace: env.argocdNS, Name: name}
		env.create(env.manifest(argoCDAPIVersion, "ApplicationSet", key, fmt.Sprintf(applicationSet, name, repository, selfHeal)))
	}

	t.Log("a registered cluster is deployed to")
	r := env.registerCluster(parseKubeconfig(t, workload.TokenKubeconfig()), `cluster: {labels: {env: prod}}`)
	env.awaitDeployed(workload, healing, waiting)
	env.awaitIncarnation(r.sync, workload, 1)
	applications := env.applicationUIDs()
	require.Len(t, applications, 2)

	t.Log("recreated on a new port, it gets what heals itself")
	require.NoError(t, workload.Recreate(t.Context(), testbed.NewPort))
	env.setKubeconfig(r.source, string(workload.TokenKubeconfig()))
	env.awaitDeployed(workload, healing)
	env.awaitIncarnation(r.sync, workload, 2)

	t.Log("recreated on the same port with a new CA, and with onRecreate: Sync, it gets both")
	env.patch(r.sync, `spec: {argocd: {onRecreate: Sync}}`)
	require.NoError(t, workload.Recreate(t.Context(), testbed.NewCA))
	env.setKubeconfig(r.source, string(workload.TokenKubeconfig()))
	deployed := env.awaitDeployed(workload, healing, waiting)
	env.awaitIncarnation(r.sync, workload, 3)

	t.Log("deleting and remaking the source deletes no Application and no workload")
	env.delete(r.source)
	env.awaitDeleteAfter("demo")
	env.awaitRegistrationSync()
	env.awaitClusterStatus(r.sync, env.createKubeconfigSecret(r.source.Name, parseKubeconfig(t, workload.TokenKubeconfig())), v1alpha1.ReasonRegistered)
	assert.Equal(t, r.output.UID, env.awaitIncarnation(r.sync, workload, 3).UID)
	assert.Equal(t, applications, env.applicationUIDs())
	assert.Equal(t, deployed, env.awaitDeployed(workload, healing, waiting))

	t.Log("which means something, because taking the label off does delete them")
	env.patch(r.sync, `spec: {cluster: {labels: {env: retired}}}`)
	env.eventually(func(c *assert.CollectT) {
		err := workload.Client.Get(t.Context(), client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: healing}, &corev1.ConfigMap{})
		assert.True(c, apierrors.IsNotFound(err), "the ConfigMap is not gone (%v)", err)
	})
}

// awaitDeployed waits for ConfigMaps in a workload cluster, and returns their UIDs.
func (env *testEnv) awaitDeployed(workload *testbed.Cluster, names ...string) (uids []types.UID) {
	env.t.Helper()
	env.eventually(func(c *assert.CollectT) {
		uids = nil
		for _, name := range names {
			var configMap corev1.ConfigMap
			require.NoError(c, workload.Client.Get(env.t.Context(), client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: name}, &configMap))
			uids = append(uids, configMap.UID)
		}
	})
	return uids
}

// applicationUIDs leaves out Applications that are being deleted.
func (env *testEnv) applicationUIDs() (uids []types.UID) {
	env.t.Helper()
	list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: argoCDAPIVersion, Kind: "ApplicationList"}}
	require.NoError(env.t, env.hub.Client.List(env.t.Context(), &list, client.InNamespace(env.argocdNS)))
	for _, app := range list.Items {
		if app.DeletionTimestamp == nil {
			uids = append(uids, app.UID)
		}
	}
	return uids
}
