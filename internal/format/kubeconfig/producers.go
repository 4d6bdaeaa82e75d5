package kubeconfig

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	// LabelClusterName is the Cluster API label that holds the name of a Secret's cluster.
	LabelClusterName = "cluster.x-k8s.io/cluster-name"
	// LabelArgoCDSecretType marks Argo CD's own Secrets, which are never sources.
	LabelArgoCDSecretType = "argocd.argoproj.io/secret-type"

	typeCrossplane corev1.SecretType = "connection.crossplane.io/v1alpha1"
	typeClusterAPI corev1.SecretType = "cluster.x-k8s.io/secret"

	vclusterPrefix = "vc-"
)

// Detect reports whether secret holds a kubeconfig, or has the type, name or key under which a known tool, such as
// Crossplane or Cluster API, writes one. It parses no YAML and does not allocate for unrelated data. If it is false,
// Find returns ErrNotKubeconfig.
func Detect(secret *corev1.Secret) bool {
	if exclusionReason(secret) != "" {
		return false
	}
	if hasSplitKeys(secret) || isUnfilled(secret) {
		return true
	}
	for key, value := range secret.Data {
		if isKubeconfigKey(secret, key) || looksLikeKubeconfig(value) {
			return true
		}
	}
	return false
}

// exclusionReason returns why a Secret is ignored whatever it holds, or "" if it is not ignored.
func exclusionReason(secret *corev1.Secret) string {
	if secret.Labels[LabelArgoCDSecretType] != "" {
		return "it is one of Argo CD's own Secrets"
	}
	_, hasCAKey := secret.Data["ca.key"]
	if _, hasScheduler := secret.Data["scheduler.conf"]; hasCAKey && hasScheduler {
		return "it holds a control plane's own keys and logins, as vcluster's Secret <name>-certs does"
	}
	stem, ok := strings.CutSuffix(secret.Name, "-kubeconfig")
	if !ok || stem == secret.Labels[LabelClusterName] {
		return ""
	}
	for _, component := range []string{"-scheduler", "-controller-manager", "-konnectivity"} {
		if strings.HasSuffix(stem, component) {
			return "its name marks it as the login of a control plane component, not of an administrator"
		}
	}
	return ""
}

func namedLikeKubeconfig(name string) bool {
	return name == "kubeconfig" || strings.HasPrefix(name, "kubeconfig-") || strings.HasSuffix(name, "-kubeconfig") ||
		strings.HasPrefix(name, vclusterPrefix) && !strings.HasPrefix(name, "vc-config-")
}

// isKubeconfigKey reports whether a known tool writes a kubeconfig under key.
func isKubeconfigKey(secret *corev1.Secret, key string) bool {
	switch key {
	case "kubeconfig", "kubeconfig.yaml", "attribute.kubeconfig", "attribute.kube_config_raw":
		return true
	case "value", "config", "admin.conf":
		return namedLikeKubeconfig(secret.Name)
	}
	return false
}

// isUnfilled reports whether a tool has created the Secret for a kubeconfig, and has not yet filled it in.
func isUnfilled(secret *corev1.Secret) bool {
	// Crossplane writes a connection Secret with no keys for any composite that has no connection details, such as a bucket.
	fromCrossplane := secret.Type == typeCrossplane && len(secret.Data) > 0
	if !fromCrossplane && !namedLikeKubeconfig(secret.Name) {
		return false
	}
	for _, value := range secret.Data {
		if !isBlank(value) {
			return false
		}
	}
	return true
}

func isBlank(value []byte) bool {
	value = bytes.TrimSpace(value)
	return len(value) == 0 || string(value) == bareScheme
}

// keyPriority lists the well-known keys, best first. The empty string marks the position of all other keys.
var keyPriority = []string{
	"kubeconfig", "value", "config", "admin.conf", "admin.svc", "",
	"attribute.kubeconfig", "attribute.kube_config_raw", "super-admin.conf", "super-admin.svc", "relative",
}

func compareKeys(a, b string) int {
	rank := func(key string) int {
		if !slices.Contains(keyPriority, key) {
			key = ""
		}
		return slices.Index(keyPriority, key)
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

// bestKey returns the best key that holds a kubeconfig. If there is none, it returns the best well-known key.
func bestKey(secret *corev1.Secret) (string, bool) {
	var withKubeconfig, wellKnown []string
	_, hasAdmin := secret.Data["admin.conf"]
	for key, value := range secret.Data {
		switch {
		case hasAdmin && strings.HasPrefix(key, "super-admin."):
			// Do not fall back from a malformed admin.conf to a credential that is in system:masters.
		case looksLikeKubeconfig(value):
			withKubeconfig = append(withKubeconfig, key)
		case isKubeconfigKey(secret, key):
			wellKnown = append(wellKnown, key)
		}
	}
	for _, keys := range [][]string{withKubeconfig, wellKnown} {
		if len(keys) > 0 {
			return slices.MinFunc(keys, compareKeys), true
		}
	}
	return "", false
}

// withVclusterAddress replaces the localhost address that vcluster writes for port forwarding with the address of its
// Service. The certificate is valid for name.namespace, but not for name.namespace.svc.
func withVclusterAddress(e Entry, secret *corev1.Secret) Entry {
	name, ok := strings.CutPrefix(secret.Name, vclusterPrefix)
	switch {
	case !ok || e.Server != "https://localhost:8443":
		return e
	case secret.Namespace == "":
		e.serverErr = serverError{e.Server, e.origin.invalid(
			"a vcluster's address is made from its Secret's namespace, and this has none; give it one, or set spec.cluster.server")}
		return e
	}
	return e.WithServer("https://" + name + "." + secret.Namespace)
}
