package kubeconfig_test

import (
	"cmp"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
)

func execUser(execPlugin, args string) string {
	return "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: " + execPlugin + ", args: [" + args + "]}"
}

func TestValidateForCloud(t *testing.T) {
	aws := execUser("aws", "eks, get-token")
	for name, user := range map[string]string{
		"no credential": "{}", "an expired token": "token: " + eksToken("20200101T000000Z"), "the cloud's exec": aws,
		"an unknown exec": execUser("wrapper", ""), "a token file": "tokenFile: token",
	} {
		t.Run(name+" is replaced", func(t *testing.T) {
			assert.NoError(t, findOne(t, secretWithKubeconfig(config(tlsCluster, user))).ValidateForCloud("AWS"))
		})
	}
	for name, tc := range map[string]refused{
		"impersonation":        {config(tlsCluster, aws+"\nas: viewer"), unsafe, "impersonates"},
		"another cloud's exec": {config(tlsCluster, execUser("gke-gcloud-auth-plugin", "")), v1alpha1.ReasonInvalidSpec, "set spec.credentials.mode to GCP"},
		"plain http":           {config("server: http://demo.example", aws), unsafe, "never sent"},
	} {
		t.Run(name+" is refused", func(t *testing.T) {
			assertRefused(t, findOne(t, secretWithKubeconfig(tc.text)).ValidateForCloud("AWS"), tc.reason, tc.says)
		})
	}
}

func TestCloudDefaultsAndRecommendedMode(t *testing.T) {
	eks := func(name, region string) kubeconfig.CloudLogin {
		return kubeconfig.CloudLogin{Provider: "AWS", ClusterName: name, Region: region}
	}
	named := func(name string) string {
		return strings.ReplaceAll(config(tlsCluster, "{}"), " demo\n", " "+name+"\n")
	}
	presigned := "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte("https://sts.example/?X-Amz-Credential=K%2F20260101%2Feu-north-1%2Fsts%2Faws4_request"))
	for name, tc := range map[string]struct {
		text string
		want kubeconfig.CloudLogin
		// mode is want.Provider if empty.
		mode string
	}{
		"an exec":           {text: config(tlsCluster, execUser("aws", "--region, us-west-2, eks, get-token, --cluster-name, prod")), want: eks("prod", "us-west-2")},
		"an ARN":            {named("arn:aws:eks:eu-west-1:111122223333:cluster/prod"), eks("prod", "eu-west-1"), "ServiceAccount"},
		"eksctl's name":     {named("prod.eu-west-1.eksctl.io"), eks("prod", "eu-west-1"), "ServiceAccount"},
		"an EKS host":       {text: config("server: https://AB12.gr7.us-east-2.eks.amazonaws.com", "{}"), want: eks("demo", "us-east-2")},
		"a dual-stack host": {text: config("server: https://ab12.eks-cluster.us-east-2.api.aws", "{}"), want: eks("demo", "us-east-2")},
		"a look-alike host": {config("server: https://a.us-east-2.eks.amazonaws.com.example", "{}"), eks("demo", ""), "ServiceAccount"},
		"a presigned token": {text: config(tlsCluster, "token: "+presigned), want: eks("demo", "eu-north-1")},
		"a Google token":    {text: config(tlsCluster, "token: ya29.abc"), want: kubeconfig.CloudLogin{Provider: "GCP"}},
		"an AKS host":       {text: config("server: https://a.hcp.westeurope.azmk8s.io", "{}"), want: kubeconfig.CloudLogin{Provider: "Azure"}},
		"an Entra token":    {text: config(tlsCluster, "token: "+jwt("RS256", `{"aud":"`+kubeconfig.AKSServerID+`"}`, 256)), want: kubeconfig.CloudLogin{Provider: "Azure"}},
		"a workload's kubelogin": {
			text: config(tlsCluster, execUser("kubelogin", "get-token, --login, workloadidentity, --client-id, c, --tenant-id, t")),
			want: kubeconfig.CloudLogin{Provider: "Azure", ClientID: "c", TenantID: "t"},
		},
		"kubelogin's server ID and environment": {
			text: config(tlsCluster, execUser("kubelogin", "get-token, --server-id, s, --environment=AzureChinaCloud")),
			want: kubeconfig.CloudLogin{Provider: "Azure", ServerID: "s", Environment: "AzureChinaCloud"},
		},
		"kubelogin, without the defaults that it spells out,": {
			text: config(tlsCluster, execUser("kubelogin", "get-token, --server-id, "+kubeconfig.AKSServerID+", -e, AzurePublicCloud")),
			want: kubeconfig.CloudLogin{Provider: "Azure"},
		},
		"an interactive kubelogin, without its client ID,": {
			text: config(tlsCluster, execUser("kubelogin", "get-token, --login, devicecode, --client-id, c, --tenant-id, t")),
			want: kubeconfig.CloudLogin{Provider: "Azure", TenantID: "t"},
		},
	} {
		t.Run(name+" is read", func(t *testing.T) {
			e := findOne(t, secretWithKubeconfig(tc.text))
			assert.Equal(t, tc.want, e.CloudDefaults(tc.want.Provider))
			assert.Equal(t, cmp.Or(tc.mode, tc.want.Provider), e.RecommendedMode())
		})
	}
}
