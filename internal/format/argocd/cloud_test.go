package argocd_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
	"kubeferry.dev/kubeferry/internal/model/cluster"
)

type login = kubeconfig.CloudLogin

func TestCloudCredential(t *testing.T) {
	encode := func(server string, l login) (*corev1.Secret, error) {
		return argocd.Encode(cluster.Cluster{Name: "c", Endpoint: cluster.Endpoint{Server: server, CA: []byte("ca")}, Credential: argocd.CloudCredential(l)}, "argocd")
	}
	for want, exec := range map[login]string{
		{Provider: "AWS", ClusterName: "c"}: `"args":["aws","--cluster-name=c"]`,
		{Provider: "AWS", ClusterName: "c", Region: "eu-west-1", RoleARN: "arn:r", Profile: "p"}: `"args":["aws","--cluster-name=c","--role-arn=arn:r","--profile=p"],"env":{"AWS_REGION":"eu-west-1"}`,
		{Provider: "GCP"}:   `"args":["gcp"]`,
		{Provider: "Azure"}: `"args":["azure"],"env":{"AAD_LOGIN_METHOD":"workloadidentity"}`,
		{Provider: "Azure", ClientID: "c", TenantID: "t"}:                  `"args":["azure"],"env":{"AAD_LOGIN_METHOD":"workloadidentity","AZURE_CLIENT_ID":"c","AZURE_TENANT_ID":"t"}`,
		{Provider: "Azure", ServerID: "s", Environment: "AzureChinaCloud"}: `"args":["azure"],"env":{"AAD_LOGIN_METHOD":"workloadidentity","AAD_SERVER_APPLICATION_ID":"s","AAD_ENVIRONMENT_NAME":"AzureChinaCloud"}`,
	} {
		t.Run(want.Provider+" stores no secret, and can be read back", func(t *testing.T) {
			secret, err := encode("https://c.example", want)
			require.NoError(t, err)
			assert.JSONEq(t, `{"tlsClientConfig":{"insecure":false,"caData":"Y2E="},"execProviderConfig":`+
				`{"command":"argocd-k8s-auth","apiVersion":"client.authentication.k8s.io/v1beta1",`+exec+`}}`, string(secret.Data["config"]))
			decoded, err := argocd.Decode(secret)
			require.NoError(t, err)
			got, err := argocd.CloudLoginOf(decoded.Credential)
			require.NoError(t, err)
			assert.Equal(t, &want, got)
		})
	}
	for bad, field := range map[login]string{
		{Provider: "AWS"}: "aws.clusterName",
		{Provider: "AWS", ClusterName: "--profile=admin"}:         "aws.clusterName",
		{Provider: "AWS", ClusterName: "c", RoleARN: "r --help"}:  "aws.roleARN",
		{Provider: "AWS", ClusterName: "c", Profile: "p\nq"}:      "aws.profile",
		{Provider: "AWS", ClusterName: "c", Region: "a.example/"}: "aws.region",
		{Provider: "Azure", TenantID: "../t"}:                     "azure.tenantID",
	} {
		t.Run("a bad "+field+" is refused", func(t *testing.T) {
			_, err := encode("https://c.example", bad)
			assert.ErrorContains(t, err, "spec.credentials."+field)
		})
	}
	t.Run("a bad server ID or environment is refused", func(t *testing.T) {
		for _, bad := range []login{{Provider: "Azure", ServerID: "a b"}, {Provider: "Azure", Environment: "../a"}} {
			_, err := encode("https://c.example", bad)
			assert.ErrorContains(t, err, "is malformed")
		}
	})
	t.Run("plain http is refused", func(t *testing.T) {
		_, err := encode("http://c.example", login{Provider: "GCP"})
		assert.ErrorContains(t, err, "never sent")
	})
}

func TestCloudLoginOfHandMadeSecrets(t *testing.T) {
	for name, tc := range map[string]struct {
		config string
		want   *login
		says   string
	}{
		"a token is no cloud login": {config: `{"bearerToken":"canary"}`},
		"awsAuthConfig is read": {
			config: `{"awsAuthConfig":{"clusterName":"c","roleARN":"r","profile":"p"}}`,
			want:   &login{Provider: "AWS", ClusterName: "c", RoleARN: "r", Profile: "p"},
		},
		"a path and both forms of flag are read, and keys are not": {
			config: `{"execProviderConfig":{"command":"/usr/local/bin/argocd-k8s-auth","args":["aws","--cluster-name","c","--role-arn=r"],
				"env":{"AWS_DEFAULT_REGION":"eu-west-1","AWS_PROFILE":"p","AWS_SECRET_ACCESS_KEY":"canary"}}}`,
			want: &login{Provider: "AWS", ClusterName: "c", RoleARN: "r", Region: "eu-west-1", Profile: "p"},
		},
		"Azure's login method is read": {
			config: `{"execProviderConfig":{"command":"argocd-k8s-auth","args":["azure"],"env":{"AAD_LOGIN_METHOD":"spn","AAD_SERVICE_PRINCIPAL_CLIENT_ID":"c"}}}`,
			want:   &login{Provider: "Azure", ClientID: "c", LoginMethod: "spn"},
		},
		"another program is refused": {config: `{"execProviderConfig":{"command":"login canary"}}`, says: "runs none"},
		"an unknown flag is refused": {config: `{"execProviderConfig":{"command":"argocd-k8s-auth","args":["gcp","--key=canary"]}}`, says: "not understood"},
		"no arguments are refused":   {config: `{"execProviderConfig":{"command":"argocd-k8s-auth"}}`, says: "not understood"},
	} {
		t.Run(name, func(t *testing.T) {
			decoded, err := argocd.Decode(&corev1.Secret{Data: map[string][]byte{"config": []byte(tc.config)}})
			require.NoError(t, err)
			got, err := argocd.CloudLoginOf(decoded.Credential)
			assert.Equal(t, tc.want, got)
			if tc.says == "" {
				require.NoError(t, err)
				return
			}
			require.ErrorContains(t, err, tc.says)
			assert.NotContains(t, err.Error(), "canary")
		})
	}
}
