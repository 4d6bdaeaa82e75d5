//go:build interop

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/argocd"
)

// argoCDTries is how many clusters each fault is tried on at once. They are ports of one API server, with a namespace each.
const argoCDTries = 20

const applicationPerTry = `{
	goTemplate: true,
	generators: [{clusters: {selector: {matchLabels: {env: prod}}}}],
	template: {
		metadata: {name: "{{ .name }}"},
		spec: {
			project: default,
			source: {repoURL: %q, targetRevision: HEAD, path: app},
			destination: {name: "{{ .name }}", namespace: "{{ .metadata.labels.try }}"},
			syncPolicy: {automated: {selfHeal: true}}}}}`

// The subtests share one Argo CD, and take turns.
func TestInteropArgoCDKeepsWorkloads(t *testing.T) {
	t.Parallel()
	fleet := startArgoCDFleet(t)
	try := func(fault string, cause func(*argoCDFleet)) {
		t.Run(fault, func(t *testing.T) {
			env, f := *fleet.testEnv, *fleet
			env.t, f.testEnv = t, &env
			before := f.awaitWorkloads()
			cause(&f)
			assert.Equal(t, before, f.awaitWorkloads())
		})
	}

	try("the owners are deleted, and restored", func(f *argoCDFleet) {
		f.each(func(name string) {
			f.delete(f.manifest("cluster.x-k8s.io/v1beta2", "Cluster", client.ObjectKey{Namespace: f.ns, Name: name}, `{}`))
		})
		f.awaitRegistrationSync()
		f.each(f.createLabelledOwner)
		f.awaitRegistrationSync()
	})
	try("the cluster Secrets are deleted", func(f *argoCDFleet) {
		f.each(func(name string) { f.delete(f.awaitClusterSecret(name)) })
	})
	try("the clusters are renamed", func(f *argoCDFleet) {
		f.prefix = "eu-"
		f.patch(f.sync, `spec: {cluster: {name: "eu-{{ .Name }}"}}`)
		f.each(func(name string) {
			f.patch(f.awaitClusterSecret(name), `metadata: {annotations: {kubeferry.dev/rename-to: eu-%s}}`, name)
		})
	})
}

// argoCDFleet is a real Argo CD whose ApplicationSet deploys one ConfigMap to each of argoCDTries clusters.
type argoCDFleet struct {
	*testEnv
	workload *testbed.Cluster
	sync     *v1alpha1.SecretSynchronizer
	// prefix is what the clusters' names have in front of their sources' names.
	prefix string
}

func startArgoCDFleet(t *testing.T) *argoCDFleet {
	// Argo CD's deletes need a garbage collector.
	f := &argoCDFleet{testEnv: newPrivateEnv(t, testbed.Options{}), workload: testbed.NewCluster(t, testbed.Options{Controllers: true})}
	f.argocdNS = argocd.Namespace
	f.installCRD(clusterAPICluster)
	repository, err := argocd.New(t, f.hub.Cluster).NewRepository(t.Context(), map[string]string{
		"app/configmap.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: workload}\n",
	})
	require.NoError(t, err)
	// Argo CD would otherwise watch every kind in every cluster.
	f.patch(&corev1.ConfigMap{ObjectMeta: named(f.argocdNS, "argocd-cm")}, `data: {resource.inclusions: '[{apiGroups: [""], kinds: [ConfigMap], clusters: ["*"]}]'}`)

	login := parseKubeconfig(t, f.workload.TokenKubeconfig())
	f.each(func(name string) {
		require.NoError(t, f.workload.Client.Create(t.Context(), newNamespace(name, nil)))
		f.createLabelledOwner(name)
		login.Server = new(connectionCounter).listen(t, relayTo(t.Context(), strings.TrimPrefix(f.workload.Server(), "https://")))
		source := kubeconfigSecret(f.ns, name+"-kubeconfig", login)
		source.Labels = map[string]string{"cluster.x-k8s.io/cluster-name": name}
		f.create(source)
	})
	f.sync = f.createSynchronizer(`{cluster: {copyLabels: [env], labels: {try: "{{ .Name }}"}}, deletion: {gracePeriod: 0s}}`)
	f.awaitRegistered(f.sync, argoCDTries)
	f.create(f.manifest(argoCDAPIVersion, "ApplicationSet", client.ObjectKey{Namespace: f.argocdNS, Name: "tries"}, fmt.Sprintf(applicationPerTry, repository)))
	return f
}

func (f *argoCDFleet) each(do func(name string)) {
	for i := range argoCDTries {
		do(fmt.Sprint("try-", i))
	}
}

func (f *argoCDFleet) createLabelledOwner(name string) {
	owner := f.manifest("cluster.x-k8s.io/v1beta2", "Cluster", client.ObjectKey{Namespace: f.ns, Name: name}, `{}`)
	owner.SetLabels(map[string]string{"env": "prod"})
	f.create(owner)
}

// awaitWorkloads waits until each cluster has its Secret, an Application that has synced, and its ConfigMap. It returns the ConfigMaps' UIDs.
func (f *argoCDFleet) awaitWorkloads() map[string]types.UID {
	f.t.Helper()
	uids := map[string]types.UID{}
	f.each(func(name string) {
		f.awaitClusterSecret(f.prefix + name)
		f.eventually(func(c *assert.CollectT) {
			app := f.manifest(argoCDAPIVersion, "Application", client.ObjectKey{Namespace: f.argocdNS, Name: f.prefix + name}, `{}`)
			require.NoError(c, f.hub.Client.Get(f.t.Context(), client.ObjectKeyFromObject(app), app))
			require.Nil(c, app.GetDeletionTimestamp())
			status, _, _ := unstructured.NestedString(app.Object, "status", "sync", "status")
			require.Equal(c, "Synced", status, "Application %s", app.GetName())

			var workload corev1.ConfigMap
			require.NoError(c, f.workload.Client.Get(f.t.Context(), client.ObjectKey{Namespace: name, Name: "workload"}, &workload))
			require.Nil(c, workload.DeletionTimestamp)
			uids[name] = workload.UID
		})
	})
	return uids
}
