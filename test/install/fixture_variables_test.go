package install

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/satoken"
	"kubeferry.dev/kubeferry/test/testbed"
)

var (
	jwtPattern  = regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]+`)
	timePattern = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`)
)

// variables keep a stored set free of credentials, addresses and fixed times, so that it can be loaded into any hub at any
// time. Besides the names in variablesOf, ${JWT namespace name} is a token of that ServiceAccount, and ${NOW -1h} is a time
// relative to now.
type variables struct {
	hub    *testbed.Hub
	now    time.Time
	values map[string]string
}

func variablesOf(t *testing.T, hub *testbed.Hub) variables {
	t.Helper()
	server, err := url.Parse(hub.Server())
	require.NoError(t, err)
	var system corev1.Namespace
	require.NoError(t, hub.Client.Get(t.Context(), client.ObjectKey{Name: metav1.NamespaceSystem}, &system))
	ca, _ := pem.Decode(hub.CA())
	fingerprint := sha256.Sum256(ca.Bytes)
	user := loginIn(t, hub.CertKubeconfig())

	return variables{hub: hub, now: time.Now().UTC().Truncate(time.Second), values: map[string]string{
		"PORT":           server.Port(),
		"UID":            string(system.UID),
		"CA":             string(hub.CA()),
		"CA_BASE64":      base64.StdEncoding.EncodeToString(hub.CA()),
		"CA_FINGERPRINT": hex.EncodeToString(fingerprint[:8]),
		"CERT_BASE64":    base64.StdEncoding.EncodeToString(user.ClientCertificateData),
		"KEY_BASE64":     base64.StdEncoding.EncodeToString(user.ClientKeyData),
		"TOKEN":          loginIn(t, hub.TokenKubeconfig()).Token,
	}}
}

func loginIn(t *testing.T, kubeconfig []byte) *clientcmdapi.AuthInfo {
	t.Helper()
	config, err := clientcmd.Load(kubeconfig)
	require.NoError(t, err)
	return config.AuthInfos[config.CurrentContext]
}

// value returns what a variable stands for. An account must exist before its token is asked for.
func (v variables) value(t *testing.T, name string) string {
	t.Helper()
	if v.values[name] == "" {
		switch words := strings.Fields(name); words[0] {
		case "NOW":
			offset, err := time.ParseDuration(words[1])
			require.NoError(t, err)
			v.values[name] = v.now.Add(offset).Format(time.RFC3339)
		case "JWT":
			kubeconfig, err := v.hub.AccountKubeconfig(t.Context(), words[1], words[2])
			require.NoError(t, err)
			v.values[name] = loginIn(t, kubeconfig).Token
		}
	}
	require.NotEmpty(t, v.values[name], "there is no variable %s", name)
	return v.values[name]
}

// insertVariables replaces credentials, addresses and times in text with their variables. It is the reverse of value.
func (v variables) insertVariables(text string) string {
	text = jwtPattern.ReplaceAllStringFunc(text, func(jwt string) string {
		account := satoken.AccountOf(jwt)
		return "${JWT " + account.Namespace + " " + account.Name + "}"
	})
	text = timePattern.ReplaceAllStringFunc(text, func(stamp string) string {
		at, _ := time.Parse(time.RFC3339, stamp)
		return "${NOW " + at.Sub(v.now).String() + "}"
	})
	for name, value := range v.values {
		if name == "PORT" { // Its digits alone could be part of anything.
			text = strings.ReplaceAll(text, ":"+value, ":${PORT}")
		} else {
			text = strings.ReplaceAll(text, value, "${"+name+"}")
		}
	}
	return text
}

// rewrite changes every string in a decoded document.
func rewrite(value any, change func(string) string) any {
	switch value := value.(type) {
	case string:
		return change(value)
	case []any:
		for i := range value {
			value[i] = rewrite(value[i], change)
		}
	case map[string]any:
		for key := range value {
			value[key] = rewrite(value[key], change)
		}
	}
	return value
}

// load creates the objects of a file, in their order. An object that has a UID keeps it.
func load(t *testing.T, hub *testbed.Hub, path string) {
	t.Helper()
	v := variablesOf(t, hub)
	for _, obj := range objectsIn(t, read(t, path)) {
		rewrite(obj.Object, func(text string) string {
			return os.Expand(text, func(name string) string { return v.value(t, name) })
		})
		create := hub.Client.Create
		if obj.GetUID() != "" {
			create = hub.CreateWithUID
		}
		require.NoError(t, create(t.Context(), obj, client.FieldValidation(metav1.FieldValidationStrict)), nameOf(obj))
	}
}

// dump returns the scenario's objects, as they are now, in the form that load reads.
func dump(t *testing.T, hub *testbed.Hub) string {
	t.Helper()
	v := variablesOf(t, hub)
	kinds := []string{"Namespace", "ServiceAccount", "RoleBinding", "ConfigMap", "Secret", v1alpha1.KindEdgeSyncConfig}
	var documents []string
	for _, obj := range scenarioObjects(t, hub, append(kinds, resourceKinds...)...) {
		// The markers of an edge's outputs depend on the UIDs of its config and its sources.
		if obj.GetKind() != v1alpha1.KindEdgeSyncConfig && obj.GetNamespace() != edgeSourceNamespace {
			obj.SetUID("")
		}
		for _, field := range []string{"resourceVersion", "generation", "creationTimestamp", "managedFields"} {
			unstructured.RemoveNestedField(obj.Object, "metadata", field)
		}
		delete(obj.Object, "status")
		if data, ok := obj.Object["data"]; ok && obj.GetKind() == "Secret" {
			delete(obj.Object, "data")
			obj.Object["stringData"] = rewrite(data, func(encoded string) string {
				decoded, err := base64.StdEncoding.DecodeString(encoded)
				require.NoError(t, err)
				return string(decoded)
			})
		}
		document, err := yaml.Marshal(rewrite(obj.Object, v.insertVariables))
		require.NoError(t, err)
		documents = append(documents, string(document))
	}
	return strings.Join(documents, "---\n")
}
