package argocd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/test/testbed"
	"kubeferry.dev/kubeferry/test/testbed/programs"
)

// gitVerifyWrapper is a script of Argo CD's image. The repo server runs it even when signatures are not checked.
const gitVerifyWrapper = "git-verify-wrapper.sh"

// podKinds are the kinds in Argo CD's manifests that run pods or lead to them. Local processes take their place.
var podKinds = []string{"Deployment", "StatefulSet", "Service", "NetworkPolicy"}

const namespace = `
apiVersion: v1
kind: Namespace
metadata: {name: ` + Namespace + `}
`

// settings are merged into what Argo CD's manifests create.
const settings = `
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, namespace: ` + Namespace + `}
data:
  cluster.inClusterEnabled: "false" # it runs in no pod
---
apiVersion: v1
kind: Secret
metadata: {name: argocd-secret, namespace: ` + Namespace + `}
stringData: {server.secretkey: unused}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: default, namespace: ` + Namespace + `}
spec:
  sourceRepos: ["*"]
  destinations: [{server: "*", namespace: "*"}]
  clusterResourceWhitelist: [{group: "*", kind: "*"}]
`

// install puts Argo CD's objects in the hub, and writes the files that its programs need.
func (a *ArgoCD) install(ctx context.Context, hub *testbed.Cluster) error {
	source, err := programs.ArgoCD.SourceDir(ctx)
	if err != nil {
		return err
	}
	if err := hub.Apply(ctx, namespace); err != nil {
		return err
	}
	if err := applyWithoutPods(ctx, hub, filepath.Join(source, "manifests", "core-install.yaml")); err != nil {
		return err
	}
	if err := hub.WaitForCRDs(ctx); err != nil {
		return err
	}
	if err := hub.Apply(ctx, settings); err != nil {
		return err
	}
	for _, account := range []string{repoServer, applicationController, applicationSetController} {
		if err := a.writeKubeconfig(ctx, hub, account); err != nil {
			return err
		}
	}
	// Files in the module cache are not executable.
	script, err := os.ReadFile(filepath.Join(source, "hack", gitVerifyWrapper))
	if err != nil {
		return err
	}
	return os.WriteFile(a.path(gitVerifyWrapper), script, 0o700)
}

// applyWithoutPods applies a file of manifests in Argo CD's namespace, except for podKinds.
func applyWithoutPods(ctx context.Context, hub *testbed.Cluster, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for decoder := yaml.NewYAMLToJSONDecoder(file); ; {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if slices.Contains(podKinds, object.GetKind()) {
			continue
		}
		object.SetNamespace(Namespace) // the API server ignores it for a cluster-scoped kind
		// The API server gives a write 34 seconds at most, which a large CRD can exceed on a busy machine.
		err := retry.OnError(retry.DefaultRetry, apierrors.IsTimeout, func() error {
			return hub.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(&object), client.FieldOwner("testbed"), client.ForceOwnership)
		})
		if err != nil {
			return fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

func (a *ArgoCD) writeKubeconfig(ctx context.Context, hub *testbed.Cluster, account string) error {
	data, err := hub.AccountKubeconfig(ctx, Namespace, account)
	if err != nil {
		return err
	}
	kubeconfig, err := clientcmd.Load(data)
	if err != nil {
		return err
	}
	// Argo CD takes its namespace from the current context.
	kubeconfig.Contexts[kubeconfig.CurrentContext].Namespace = Namespace
	return clientcmd.WriteToFile(*kubeconfig, a.kubeconfigPath(account))
}
