package e2e

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/test/testbed"
)

// No operator that probes ever runs on this hub, and the decoder does not connect, so nothing asks a cloud for a token.
func TestCloudModes(t *testing.T) {
	t.Parallel()
	hub := testbed.NewHub(t, testbed.Options{})
	operator := hub.NewOperator(t, testbed.OperatorOptions{Flags: slices.Concat(operatorFlags, []string{"--probe-interval=0"})})
	subtest := func(name string, test func(*testing.T, *testEnv)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newEnvOn(t, hub, operator))
		})
	}

	eks := execPlugin("aws", "--region", "eu-west-1", "eks", "get-token", "--cluster-name", "prod", "--role-arn", "arn:aws:iam::1:role/ci")
	aks := execPlugin("kubelogin", "get-token", "--login", "spn", "--client-id", "client", "--tenant-id", "tenant", "--client-secret", secretValue())
	for name, tc := range map[string]struct {
		user        clientcmdapi.AuthInfo
		credentials string
		args        []string
		env         map[string]string
	}{
		"AWS takes its defaults from the AWS CLI's exec": {
			clientcmdapi.AuthInfo{Exec: eks},
			`{mode: AWS}`,
			[]string{"aws", "--cluster-name=prod", "--role-arn=arn:aws:iam::1:role/ci"},
			map[string]string{"AWS_REGION": "eu-west-1"},
		},
		"AWS takes them from aws-iam-authenticator": {
			clientcmdapi.AuthInfo{Exec: execPlugin("aws-iam-authenticator", "token", "-i", "prod")},
			`{mode: AWS}`,
			[]string{"aws", "--cluster-name=prod"},
			nil,
		},
		"AWS prefers the spec, field by field": {
			clientcmdapi.AuthInfo{Exec: eks},
			`{mode: AWS, aws: {roleARN: "arn:aws:iam::1:role/argo", region: us-east-2, profile: hub}}`,
			[]string{"aws", "--cluster-name=prod", "--role-arn=arn:aws:iam::1:role/argo", "--profile=hub"},
			map[string]string{"AWS_REGION": "us-east-2"},
		},
		"AWS leaves the source's token out": {
			clientcmdapi.AuthInfo{Token: secretValue()},
			`{mode: AWS, aws: {clusterName: prod}}`,
			[]string{"aws", "--cluster-name=prod"},
			nil,
		},
		"GCP needs no credential":   {clientcmdapi.AuthInfo{}, `{mode: GCP}`, []string{"gcp"}, nil},
		"GCP replaces GKE's plugin": {clientcmdapi.AuthInfo{Exec: execPlugin("gke-gcloud-auth-plugin")}, `{mode: GCP}`, []string{"gcp"}, nil},
		"Azure takes its defaults from kubelogin, but no secret": {
			clientcmdapi.AuthInfo{Exec: aks},
			`{mode: Azure}`,
			[]string{"azure"},
			map[string]string{"AAD_LOGIN_METHOD": "workloadidentity", "AZURE_CLIENT_ID": "client", "AZURE_TENANT_ID": "tenant"},
		},
		"Azure prefers the spec, field by field": {
			clientcmdapi.AuthInfo{Exec: aks},
			`{mode: Azure, azure: {clientID: argo}}`,
			[]string{"azure"},
			map[string]string{"AAD_LOGIN_METHOD": "workloadidentity", "AZURE_CLIENT_ID": "argo", "AZURE_TENANT_ID": "tenant"},
		},
	} {
		subtest(name, func(t *testing.T, env *testEnv) {
			cluster := fakeCluster()
			cluster.AuthInfo = tc.user
			r := env.registerCluster(cluster, `credentials: %s`, tc.credentials)

			decoded := decodeWithArgoCD(t, r.output)
			assert.Equal(t, append([]string{"argocd-k8s-auth"}, tc.args...), decoded.Exec)
			var config struct {
				TLSClientConfig    struct{ CAData []byte }
				ExecProviderConfig struct{ Env map[string]string }
			}
			require.NoError(t, json.Unmarshal(decoded.Cluster.Config, &config))
			assert.Equal(t, tc.env, config.ExecProviderConfig.Env)
			assert.Equal(t, fakeCA, config.TLSClientConfig.CAData)
			assertNoSecretIn(t, "the output", string(r.output.Data["config"]))
		})
	}

	subtest("a rotated token of the source writes nothing", func(_ *testing.T, env *testEnv) {
		r := env.register(`credentials: {mode: AWS, aws: {clusterName: prod}}`)

		env.setKubeconfig(r.source, r.cluster.withNewToken().String())
		env.awaitClusterStatus(r.sync, r.source, v1alpha1.ReasonRegistered)
		env.assertUnchanged(r.output)
	})

	subtest("another cloud's kubeconfig is refused, with the mode that suits it", func(t *testing.T, env *testEnv) {
		cluster := fakeCluster()
		cluster.AuthInfo = clientcmdapi.AuthInfo{Exec: eks}
		source, sync := env.createKubeconfigSecret("demo", cluster), env.createSynchronizer(`credentials: {mode: GCP}`)

		assertCauseAndRemedy(t, env.awaitClusterStatus(sync, source, v1alpha1.ReasonInvalidSpec).Message, "mode to AWS")
		assert.Empty(t, env.outputNames())
	})

	subtest("tenants may not use them, though they may use the other modes", func(t *testing.T, env *testEnv) {
		submit := func(mode string) error {
			return hub.Client.Create(t.Context(), env.synchronizerManifest(`{source: {tenants: true}, credentials: {mode: `+mode+`}}`), client.DryRunAll)
		}
		for _, mode := range []string{"AWS", "GCP", "Azure"} {
			require.ErrorContains(t, submit(mode), "source.tenants", mode)
		}
		for _, mode := range []string{"Copy", "ServiceAccount"} {
			assert.NoError(t, submit(mode))
		}
	})
}
