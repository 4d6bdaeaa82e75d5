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
	accents    = regexp.MustCompile(`\p{Mn}`)
	notInLabel = regexp.MustCompile(`[^-a-z0-9]+`)
)

// ClusterName returns the value of Cluster API's cluster name label, or else the Secret's name without a well-known
// prefix or suffix. The result is not yet DNS-safe.
func ClusterName(secret *corev1.Secret) string {
	if name := secret.Labels[LabelClusterName]; name != "" {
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
