package registration_test

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/model/access"
	"kubeferry.dev/kubeferry/internal/model/ownership"
	"kubeferry.dev/kubeferry/internal/registration"
	_ "kubeferry.dev/kubeferry/test/seeded"
)

const installation = "test"

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func compile(t require.TestingT, spec string) *registration.Synchronizer {
	resource := &v1alpha1.SecretSynchronizer{ObjectMeta: metav1.ObjectMeta{Namespace: "home", Name: "clusters"}}
	require.NoError(t, yaml.UnmarshalStrict([]byte(spec), &resource.Spec))
	return registration.Compile(resource, access.Policy{Namespace: "home", ArgoCDNamespace: "argocd"})
}

// source returns a kubeconfig Secret for the server on a loopback port, made age hours before the epoch.
func source(namespace, name string, port, age int) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, CreationTimestamp: metav1.NewTime(epoch.Add(-time.Duration(age) * time.Hour))},
		Data: map[string][]byte{"kubeconfig": fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "c",
			"clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:%d"}}],
			"users": [{"name": "c", "user": {"token": "token"}}],
			"contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}]}`, port)},
	}
}

func read(t require.TestingT, s *registration.Synchronizer, secret *corev1.Secret) *registration.Candidate {
	require.NoError(t, s.Fault)
	candidates, err := s.Read(registration.Source{Secret: secret})
	require.NoError(t, err)
	require.Len(t, candidates, 1)
	return candidates[0]
}

// write does what the writer would with a decision to register.
func write(t require.TestingT, d registration.Decision, facts registration.Facts) (*registration.Existing, registration.Rendering) {
	rendering, err := registration.Render(d, facts)
	require.NoError(t, err)
	ownership.Mark{Installation: installation, Output: v1alpha1.OutputCluster, Owner: d.Owner(), Source: d.Source()}.Stamp(rendering.Secret)
	return registration.ParseExisting(rendering.Secret, installation), rendering
}

func noneFrozen(ownership.Owner) bool { return false }
