package cli

import (
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/printers"
)

// printSecrets prints several Secrets as YAML documents, or as one JSON List.
func printSecrets(out io.Writer, format string, secrets ...corev1.Secret) error {
	var printer printers.ResourcePrinter = &printers.YAMLPrinter{}
	if format == "json" {
		printer = &printers.JSONPrinter{}
		if len(secrets) != 1 {
			return printer.PrintObj(&corev1.SecretList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, Items: secrets}, out)
		}
	}
	for _, secret := range secrets {
		if err := printer.PrintObj(&secret, out); err != nil {
			return err
		}
	}
	return nil
}
