package kubeconfig

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	// LabelClusterName is the label by which Cluster API names a Secret's cluster.
	LabelClusterName = "cluster.x-k8s.io/cluster-name"
	// LabelArgoCDSecretType marks Argo CD's own Secrets, which are never sources.
	LabelArgoCDSecretType = "argocd.argoproj.io/secret-type"

	typeCrossplane corev1.SecretType = "connection.crossplane.io/v1alpha1"

	vclusterPrefix = "vc-"
)

// Claims reports whether secret claims to be a kubeconfig: by its content or,
// while it is still empty or cut off, by a producer's type, name or key. It
// parses no YAML and does not allocate for unrelated data. For a Secret that
// makes no claim, Find returns ErrNotKubeconfig.
func Claims(secret *corev1.Secret) bool {
	if exclusion(secret) != "" {
		return false
	}
	if hasSplitKeys(secret) || awaitsData(secret) {
		return true
	}
	for key, value := range secret.Data {
		if promises(secret, key) || sniff(value) {
			return true
		}
	}
	return false
}

// exclusion says why a Secret is never a source, whatever it holds.
func exclusion(secret *corev1.Secret) string {
	if secret.Labels[LabelArgoCDSecretType] != "" {
		return "it is one of Argo CD's own Secrets"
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

// promises reports whether a producer would keep a kubeconfig under key.
func promises(secret *corev1.Secret, key string) bool {
	switch key {
	case "kubeconfig", "kubeconfig.yaml", "attribute.kubeconfig", "attribute.kube_config_raw":
		return true
	case "value", "config", "admin.conf":
		return namedLikeKubeconfig(secret.Name)
	}
	return false
}

// awaitsData reports whether a producer has made the Secret, but not yet filled it.
func awaitsData(secret *corev1.Secret) bool {
	if secret.Type != typeCrossplane && !namedLikeKubeconfig(secret.Name) {
		return false
	}
	for _, value := range secret.Data {
		if !blank(value) {
			return false
		}
	}
	return true
}

func blank(value []byte) bool {
	value = bytes.TrimSpace(value)
	return len(value) == 0 || string(value) == bareScheme
}

// keyRanks orders the keys that producers use. Every other key stands at "".
var keyRanks = []string{
	"kubeconfig", "value", "config", "admin.conf", "admin.svc", "",
	"attribute.kubeconfig", "attribute.kube_config_raw", "super-admin.conf", "super-admin.svc", "relative",
}

func compareKeys(a, b string) int {
	rank := func(key string) int {
		if !slices.Contains(keyRanks, key) {
			key = ""
		}
		return slices.Index(keyRanks, key)
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

// bestKey returns the key that holds the kubeconfig or, failing that, the one that should.
func bestKey(secret *corev1.Secret) (string, bool) {
	var holding, promising []string
	_, hasAdmin := secret.Data["admin.conf"]
	for key, value := range secret.Data {
		switch {
		case hasAdmin && strings.HasPrefix(key, "super-admin."):
			// A damaged admin.conf must not promote Argo CD to system:masters.
		case sniff(value):
			holding = append(holding, key)
		case promises(secret, key):
			promising = append(promising, key)
		}
	}
	for _, keys := range [][]string{holding, promising} {
		if len(keys) > 0 {
			return slices.MinFunc(keys, compareKeys), true
		}
	}
	return "", false
}

// withVclusterAddress replaces the address that vcluster writes for a port
// forward by its Service's. The certificate covers name.namespace, but not name.namespace.svc.
func withVclusterAddress(e Entry, secret *corev1.Secret) Entry {
	name, ok := strings.CutPrefix(secret.Name, vclusterPrefix)
	switch {
	case !ok || e.Server != "https://localhost:8443":
		return e
	case secret.Namespace == "":
		e.serverFault = serverFault{e.Server, e.origin.invalid(
			"a vcluster's address is made from its Secret's namespace, and this has none; give it one, or set spec.cluster.server")}
		return e
	}
	return e.WithServer("https://" + name + "." + secret.Namespace)
}
