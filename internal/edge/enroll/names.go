package enroll

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/kube/provision"
)

// AccountNamespace holds every edge's account and token upstream. No edge may have it as its upSyncNamespace.
const AccountNamespace = "kubeferry-edges"

// CheckName returns an error unless a name is valid both for an EdgeSyncConfig and as a label value.
func CheckName(edge string) error {
	if len(validation.IsDNS1123Subdomain(edge))+len(validation.IsValidLabelValue(edge)) > 0 {
		return fmt.Errorf("%q cannot be the name of an edge; use up to 63 lower-case letters, digits, dashes and dots", edge)
	}
	return nil
}

// AgentNamespace returns the namespace that the agent runs in, on the edge. Each agent has its own, so that several can share a cluster.
func AgentNamespace(edge string) string {
	return dnsLabel("kubeferry-edge-" + edge)
}

// roleName returns the name that all of an edge's roles and bindings have upstream.
func roleName(edge string) string {
	return "kubeferry:edge:" + edge
}

// dnsLabel makes a name valid for a namespace. If it has to change the name, it adds a hash to keep it unique.
func dnsLabel(name string) string {
	if len(validation.IsDNS1123Label(name)) == 0 {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("-%x", sum[:4])
	return strings.ReplaceAll(name[:min(len(name), validation.DNS1123LabelMaxLength-len(suffix))], ".", "-") + suffix
}

// accountFor returns an edge's service account upstream.
func accountFor(edge string) provision.Account {
	return provision.Account{NamespacedName: types.NamespacedName{Namespace: AccountNamespace, Name: edge}, Labels: map[string]string{v1alpha1.LabelEdge: edge}}
}
