package kubeconfig_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	"kubeferry.dev/kubeferry/test/pki"
	_ "kubeferry.dev/kubeferry/test/seeded"
)

const (
	server = "https://demo.example:6443"
	// canary is a secret value. No error message may contain it.
	canary = "canary-s3cret"

	crossplane corev1.SecretType = "connection.crossplane.io/v1alpha1"
	clusterAPI corev1.SecretType = "cluster.x-k8s.io/secret"
)

var (
	ca     = pki.NewCA("demo")
	client = ca.Client("admin")

	tlsCluster  = "server: " + server + "\ncertificate-authority-data: " + b64(ca.Cert)
	tokenUser   = "token: " + canary
	certUser    = "client-certificate-data: " + b64(client.Cert) + "\nclient-key-data: " + b64(client.Key)
	tokenConfig = config(tlsCluster, tokenUser)
)

func b64[T string | []byte](value T) string { return base64.StdEncoding.EncodeToString([]byte(value)) }

func indent(text, by string) string { return by + strings.ReplaceAll(text, "\n", "\n"+by) }

// config returns a kubeconfig of one context, in kubectl's order.
func config(cluster, user string) string {
	return fmt.Sprintf(`apiVersion: v1
clusters:
- cluster:
%s
  name: demo
contexts:
- context:
    cluster: demo
    user: admin
  name: demo
current-context: demo
kind: Config
users:
- name: admin
  user:
%s
`, indent(cluster, "    "), indent(user, "    "))
}

type data = map[string]string

func secret(name string, kind corev1.SecretType, values data) *corev1.Secret {
	s := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name}, Type: kind, Data: map[string][]byte{}}
	for key, value := range values {
		s.Data[key] = []byte(value)
	}
	return s
}

func labelled(s *corev1.Secret, key, value string) *corev1.Secret {
	s.Labels = map[string]string{key: value}
	return s
}

func secretWithKubeconfig(text string) *corev1.Secret {
	return secret("demo", corev1.SecretTypeOpaque, data{"kubeconfig": text})
}

func findOne(t require.TestingT, s *corev1.Secret) kubeconfig.Entry {
	entries, err := kubeconfig.Find(s, kubeconfig.Query{})
	require.NoError(t, err)
	require.Len(t, entries, 1)
	return entries[0]
}

func assertRefused(t *testing.T, err error, reason v1alpha1.Reason, says string) {
	t.Helper()
	require.Error(t, err)
	assert.Equal(t, reason, refusal.ReasonOf(err), err.Error())
	assert.Regexp(t, `^Secret ns/[-a-z]+(, key "[^"]+")?: .+; .+`, err.Error(), "the object, the cause and the remedy")
	assert.Contains(t, err.Error(), says)
	assert.NotContains(t, err.Error(), canary)
}

func jwt(algorithm, claims string, signatureSize int) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"`+algorithm+`"}`)) + "." + encode([]byte(claims)) + "." + encode(bytes.Repeat([]byte{0xa5}, signatureSize))
}

func eksToken(date string) string {
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte("https://sts.example/?Action=GetCallerIdentity&X-Amz-Date="+date+
		"&X-Amz-Expires=60&X-Amz-SignedHeaders=host%3Bx-k8s-aws-id&X-Amz-Signature="+strings.Repeat("5a", 32)))
}

func utf16LE(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}
