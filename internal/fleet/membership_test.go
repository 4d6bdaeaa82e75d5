package fleet_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/internal/fleet"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/cluster"
)

func TestMembership(t *testing.T) {
	secret := func(namespace, name, project string) *corev1.Secret {
		s, err := argocd.Encode(cluster.Cluster{Name: name, Project: project, Endpoint: cluster.Endpoint{Server: "https://127.0.0.1:1"}}, namespace)
		require.NoError(t, err)
		return s
	}
	verified := secret("argocd", "verified", "team")
	clusters := fleet.Membership{Installation: "test", Namespace: "home", ArgoCDNamespace: "argocd"}.Clusters([]*corev1.Secret{
		secret("argocd", "plain", ""), secret("argocd", "twice", ""), secret("home", "twice", ""), secret("elsewhere", "outside", ""),
		verified, secret("argocd", "forged", "team"), secret("home", "in-cluster", ""),
	}, func(s *corev1.Secret) bool { return s == verified })

	namespaces := map[string]string{}
	for name, c := range clusters {
		namespaces[name] = c.Secret.Namespace
	}
	assert.Equal(t, map[string]string{"plain": "argocd", "twice": "home", "verified": "argocd"}, namespaces)
}
