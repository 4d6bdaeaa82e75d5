package saimport

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/ownership"
)

// NewSecret returns the Secret of an import, which pods mount. Without a token it has no data.
func NewSecret(importKey types.NamespacedName, record Record, data map[string][]byte) (*corev1.Secret, error) {
	if record.Token == nil {
		data = nil
	}
	text, err := json.Marshal(record)
	return &corev1.Secret{Data: data, ObjectMeta: metav1.ObjectMeta{
		Namespace: importKey.Namespace, Name: v1alpha1.ImportSecretName(importKey.Name),
		Labels:      map[string]string{v1alpha1.ImportNameKey: importKey.Name},
		Annotations: map[string]string{v1alpha1.AnnotationImport: string(text)},
	}}, err
}

// SecretData returns the files that a pod gets. The server and the CA are those that the
// operator itself connects with, since the CA inside a cluster may differ from the one outside.
func SecretData(importName string, token *IssuedToken, endpoint clientcmdapi.Cluster) (map[string][]byte, error) {
	// client-go reads the token file again every minute, and uses the inline token if there is no such file.
	user := &clientcmdapi.AuthInfo{Token: token.Value, TokenFile: path.Join(v1alpha1.ImportMountRoot, importName, v1alpha1.ImportKeyToken)}
	config, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{importName: &endpoint},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{importName: user},
		Contexts:       map[string]*clientcmdapi.Context{importName: {Cluster: importName, AuthInfo: importName, Namespace: token.Namespace}},
		CurrentContext: importName,
	})
	return map[string][]byte{
		v1alpha1.ImportKeyCA:        endpoint.CertificateAuthorityData,
		v1alpha1.ImportKeyNamespace: []byte(token.Namespace),
		v1alpha1.ImportKeyToken:     []byte(token.Value),
		v1alpha1.ImportKeyServer:    []byte(endpoint.Server),
		v1alpha1.ImportKeyConfig:    config,
	}, err
}

// BoundSecret returns the empty Secret, in the account's namespace, that an import's tokens are bound to. Deleting
// it revokes them. Its name is computed and never stored, so an edited record cannot get another Secret deleted.
func BoundSecret(installation ownership.Installation, importKey types.NamespacedName, account Account) *corev1.Secret {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s\n%s", installation, importKey, account.Cluster, account.Name))
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: account.Namespace, Name: fmt.Sprintf("%s%x", v1alpha1.ImportAnchorPrefix, sum[:16]),
		Annotations: map[string]string{v1alpha1.AnnotationImportedBy: importedByPrefix(installation, account.Cluster) + importKey.String()},
	}}
}

// IsBoundSecret reports whether a Secret is the BoundSecret of one of an installation's imports from the named cluster.
func IsBoundSecret(secret metav1.Object, installation ownership.Installation, clusterName string) bool {
	return strings.HasPrefix(secret.GetName(), v1alpha1.ImportAnchorPrefix) &&
		strings.HasPrefix(secret.GetAnnotations()[v1alpha1.AnnotationImportedBy], importedByPrefix(installation, clusterName))
}

func importedByPrefix(installation ownership.Installation, clusterName string) string {
	return fmt.Sprintf("installation %s, through %q, for ", installation, clusterName)
}
