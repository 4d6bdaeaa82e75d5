package kubeconfig

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/unicode/norm"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

var (
	accents     = regexp.MustCompile(`\p{Mn}`)
	notInLabel  = regexp.MustCompile(`[^-a-z0-9]+`)
	loginPlugin = regexp.MustCompile(`(?m)^ +(exec|auth-provider):`)
)

// ClusterAPIName returns the name of the Cluster API Cluster that a Secret belongs to, or "" if it names none.
func ClusterAPIName(secret *corev1.Secret) string {
	label := secret.Labels[LabelClusterName]
	// The providers for EKS and GKE write a second kubeconfig for people, and label it as if its cluster were <name>-user.
	// Only its login plugin tells it from the kubeconfig of a cluster that really has such a name.
	name, forUsers := strings.CutSuffix(secret.Name, "-user-kubeconfig")
	if forUsers && secret.Type == typeClusterAPI && (label == "" || label == name+"-user") && loginPlugin.Match(secret.Data["value"]) {
		return name
	}
	return label
}

// ClusterName returns the ClusterAPIName, or else the Secret's name without a well-known prefix or suffix.
// The result is not yet DNS-safe.
func ClusterName(secret *corev1.Secret) string {
	if name := ClusterAPIName(secret); name != "" {
		return name
	}
	for _, suffix := range []string{"-admin-kubeconfig", "-user-kubeconfig", "-proxied-kubeconfig", "-kubeconfig"} {
		if name, ok := strings.CutSuffix(secret.Name, suffix); ok && name != "" {
			return name
		}
	}
	for _, prefix := range []string{"kubeconfig-", vclusterPrefix} {
		if name, ok := strings.CutPrefix(secret.Name, prefix); ok && name != "" {
			return name
		}
	}
	return secret.Name
}

// DNSSafe turns name into a DNS label, or returns "" if it has no usable character. A valid label is returned
// unchanged. A name that is too long is shortened, and ends in a hash of the full name.
func DNSSafe(name string) string {
	name = accents.ReplaceAllString(norm.NFKD.String(name), "")
	label := strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(name), "-"), "-")
	if len(label) <= validation.DNS1123LabelMaxLength {
		return label
	}
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("-%x", sum[:4])
	return strings.TrimRight(label[:validation.DNS1123LabelMaxLength-len(suffix)], "-") + suffix
}
