package cli

import (
	"bytes"
	"encoding/json"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// printSecrets prints several Secrets as YAML documents, or as one JSON List.
func printSecrets(out io.Writer, format string, secrets []corev1.Secret) error {
	if format == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "    ")
		if len(secrets) == 1 {
			return encoder.Encode(secrets[0])
		}
		return encoder.Encode(corev1.SecretList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, Items: secrets})
	}
	documents := make([][]byte, len(secrets))
	for i, secret := range secrets {
		var err error
		if documents[i], err = yaml.Marshal(secret); err != nil {
			return err
		}
	}
	_, err := out.Write(bytes.Join(documents, []byte("---\n")))
	return err
}
