package clusterapi

import (
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/test/pki"
)

const (
	infrastructureGroup = "infrastructure.cluster.x-k8s.io"
	infrastructureKind  = "LoopbackCluster"
)

// infrastructureProvider is a kind that meets Cluster API's contract for infrastructure, and the manager's right to it.
// It has no status subresource, so an object can be created as provisioned, and needs no controller.
const infrastructureProvider = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: loopbackclusters.` + infrastructureGroup + `
  labels: {cluster.x-k8s.io/v1beta2: v1}
spec:
  group: ` + infrastructureGroup + `
  names: {kind: ` + infrastructureKind + `, plural: loopbackclusters}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: loopback-provider
  labels: {cluster.x-k8s.io/aggregate-to-manager: "true"}
rules:
  - {apiGroups: [` + infrastructureGroup + `], resources: [loopbackclusters], verbs: ["*"]}
`

// Objects are what a user creates to get a kubeconfig from Cluster API. Create them in the order of the fields, since
// the manager waits 30 seconds before it looks again for one that is missing.
type Objects struct {
	CA             *corev1.Secret
	Infrastructure *unstructured.Unstructured
	Cluster        *unstructured.Unstructured
}

// NewObjects describes a cluster whose API server has this URL on loopback, and this CA. The Cluster has no control
// plane, so the core manager itself issues a client certificate, and writes the Secret <name>-kubeconfig.
func NewObjects(key client.ObjectKey, server string, ca pki.Pair) Objects {
	endpoint := netip.MustParseAddrPort(strings.TrimPrefix(server, "https://"))
	return Objects{
		CA: &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name + "-ca", Labels: map[string]string{"cluster.x-k8s.io/cluster-name": key.Name}},
			Type:       "cluster.x-k8s.io/secret",
			Data:       map[string][]byte{corev1.TLSCertKey: ca.Cert, corev1.TLSPrivateKeyKey: ca.Key},
		},
		Infrastructure: &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": infrastructureGroup + "/v1",
			"kind":       infrastructureKind,
			"metadata":   map[string]any{"namespace": key.Namespace, "name": key.Name},
			"spec":       map[string]any{"controlPlaneEndpoint": map[string]any{"host": endpoint.Addr().String(), "port": int64(endpoint.Port())}},
			"status":     map[string]any{"initialization": map[string]any{"provisioned": true}},
		}},
		Cluster: &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "cluster.x-k8s.io/v1beta2",
			"kind":       "Cluster",
			"metadata":   map[string]any{"namespace": key.Namespace, "name": key.Name},
			"spec":       map[string]any{"infrastructureRef": map[string]any{"apiGroup": infrastructureGroup, "kind": infrastructureKind, "name": key.Name}},
		}},
	}
}
