package enroll

import (
	"crypto/sha256"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/token"
)

// AccountNamespace holds every edge's account and token upstream. No edge may have it as its upSyncNamespace.
const AccountNamespace = "kubeferry-edges"

// CheckName refuses what cannot name an EdgeSyncConfig, and go into a label.
func CheckName(edge string) error {
	if len(validation.IsDNS1123Subdomain(edge))+len(validation.IsValidLabelValue(edge)) > 0 {
		return fmt.Errorf("%q cannot be the name of an edge; use up to 63 lower-case letters, digits, dashes and dots", edge)
	}
	return nil
}

// Account returns an edge's service account upstream.
func Account(edge string) types.NamespacedName {
	return types.NamespacedName{Namespace: AccountNamespace, Name: edge}
}

// AgentNamespace returns the namespace that the agent runs in, on the edge. Each has its own, so that several can share a cluster.
func AgentNamespace(edge string) string {
	return dnsLabel("kubeferry-edge-" + edge)
}

// roleName is that of each of the edge's roles and bindings upstream.
func roleName(edge string) string {
	return "kubeferry:edge:" + edge
}

// dnsLabel fits a name to a namespace, and keeps different names apart.
func dnsLabel(name string) string {
	if len(validation.IsDNS1123Label(name)) == 0 {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("-%x", sum[:4])
	return strings.ReplaceAll(name[:min(len(name), validation.DNS1123LabelMaxLength-len(suffix))], ".", "-") + suffix
}

func labelsFor(edge string) map[string]string {
	labels := token.MadeByKubeferry()
	labels[v1alpha1.LabelEdge] = edge
	return labels
}

func metaFor(edge, namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labelsFor(edge)}
}
