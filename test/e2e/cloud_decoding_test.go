package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/cluster"
)

// The decoder only prints the command that Argo CD would run. Without -dial it runs nothing.
func TestArgoCDDecodesCloudLogins(t *testing.T) {
	t.Parallel()

	for name, tc := range map[string]struct {
		credential cluster.Credential
		decoded    string
		command    []string
	}{
		"awsAuthConfig": {
			cluster.Credential{AWS: &cluster.AWSAuth{ClusterName: "eks", RoleARN: "arn:role", Profile: "prod"}},
			`{"tlsClientConfig": {"insecure": false}, "awsAuthConfig": {"clusterName": "eks", "roleARN": "arn:role", "profile": "prod"}}`,
			[]string{"argocd-k8s-auth", "aws", "--cluster-name", "eks", "--role-arn", "arn:role", "--profile", "prod"},
		},
		"execProviderConfig": {
			cluster.Credential{Exec: &cluster.ExecPlugin{
				Command: "argocd-k8s-auth", Args: []string{"azure"}, Env: map[string]string{"AZURE_CLIENT_ID": "id"},
				APIVersion: "client.authentication.k8s.io/v1beta1",
			}},
			`{"tlsClientConfig": {"insecure": false}, "execProviderConfig": {"command": "argocd-k8s-auth", "args": ["azure"],
				"env": {"AZURE_CLIENT_ID": "id"}, "apiVersion": "client.authentication.k8s.io/v1beta1"}}`,
			[]string{"argocd-k8s-auth", "azure"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			secret, err := argocd.Encode(cluster.Cluster{Name: "demo", Endpoint: cluster.Endpoint{Server: closedPortURL}, Credential: tc.credential}, "argocd")
			require.NoError(t, err)

			v := decodeWithArgoCD(t, secret)
			assert.JSONEq(t, tc.decoded, string(v.Cluster.Config))
			assert.Equal(t, tc.command, v.Exec)
		})
	}
}
