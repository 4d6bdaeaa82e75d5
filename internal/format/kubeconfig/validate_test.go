package kubeconfig_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
)

const (
	invalid = v1alpha1.ReasonInvalidKubeconfig
	unsafe  = v1alpha1.ReasonUnsafeKubeconfig
)

var everyAllowance = []v1alpha1.Allowance{v1alpha1.AllowInsecureTLS, v1alpha1.AllowPlainHTTP, v1alpha1.AllowProxy}

type refused struct {
	text   string
	reason v1alpha1.Reason
	says   string
}

func TestEndpointsThatAreAlwaysRefused(t *testing.T) {
	for name, tc := range map[string]refused{
		"a CA file":               {tlsCluster + "\ncertificate-authority: ca.crt", unsafe, "certificate-authority names a file"},
		"a CA that is not PEM":    {"server: " + server + "\ncertificate-authority-data: " + b64(canary), invalid, "not a PEM certificate"},
		"a redacted CA":           {"server: " + server + "\ncertificate-authority-data: DATA+OMITTED", invalid, "--raw"},
		"no server":               {"{}", invalid, "no server"},
		"a bare scheme":           {"server: https://", v1alpha1.ReasonPending, "wait"},
		"userinfo":                {"server: https://admin:" + canary + "@demo.example", unsafe, "password in its URL"},
		"userinfo with a slash":   {"server: https://admin:123/" + canary + "@demo.example", invalid, "not of the form"},
		"another scheme":          {"server: ftp://demo.example", invalid, "not of the form"},
		"a bad port":              {"server: https://demo.example:" + canary, invalid, "not of the form"},
		"a port out of range":     {"server: https://demo.example:70000", invalid, "not of the form"},
		"a full-width in-cluster": {"server: https://ｋubernetes.default.svc", invalid, "not of the form"},
		"a malformed proxy":       {tlsCluster + "\nproxy-url: " + canary, invalid, "proxy-url"},
	} {
		t.Run(name, func(t *testing.T) {
			e := findOne(t, secretWithKubeconfig(config(tc.text, tokenUser)))
			assertRefused(t, e.ValidateEndpoint(everyAllowance), tc.reason, tc.says)
			assert.NotContains(t, e.Server, canary)
			assert.NoError(t, e.ValidateCredential())
		})
	}
	for _, address := range []string{
		"https://kubernetes.default.svc", "HTTPS://Kubernetes.Default.SVC:443/", "kubernetes.default.svc", "http://kubernetes",
		"https://kubernetes.default.", "https://kubernetes.default.svc.cluster.local:6443/x", "https://kubernetes.default.svc?x=1",
	} {
		t.Run(address+" is in-cluster", func(t *testing.T) {
			assertRefused(t, findOne(t, secretWithKubeconfig(config("server: "+address, tokenUser))).Validate(everyAllowance), unsafe, "in-cluster")
		})
	}
}

func TestEachRiskNeedsItsOwnAllowance(t *testing.T) {
	for i, cluster := range []string{
		tlsCluster + "\ninsecure-skip-tls-verify: true",
		"server: http://demo.example",
		tlsCluster + "\nproxy-url: socks5://u:" + canary + "@proxy.example:1080",
	} {
		t.Run(string(everyAllowance[i]), func(t *testing.T) {
			e := findOne(t, secretWithKubeconfig(config(cluster, tokenUser)))
			others := []v1alpha1.Allowance{everyAllowance[(i+1)%3], everyAllowance[(i+2)%3]}
			assertRefused(t, e.Validate(others), unsafe, "add "+string(everyAllowance[i])+" to spec.allow")
			assert.NoError(t, e.Validate(everyAllowance[i:i+1]))
		})
	}
}

func TestReplacingTheServer(t *testing.T) {
	t.Run("a query is kept", func(t *testing.T) {
		e := findOne(t, secretWithKubeconfig(config("server: "+server+"/?team=red&access_token="+canary+"&x", tokenUser)))
		assert.Equal(t, server+"?team=red&x", e.Server)
		assert.NoError(t, e.Validate(nil))
	})
	t.Run("a credential in the query is dropped", func(t *testing.T) {
		assert.Equal(t, server, findOne(t, secretWithKubeconfig(config("server: "+server+"/?token="+canary, tokenUser))).Server)
	})
	t.Run("the error about the old address is cleared", func(t *testing.T) {
		e := findOne(t, secretWithKubeconfig(config("server: https://u:p@kubernetes.default.svc", tokenUser)))
		require.NoError(t, e.WithServer("demo.example/").Validate(nil))
		e.Server = server
		assert.NoError(t, e.Validate(nil))
	})
	t.Run("the new address is validated", func(t *testing.T) {
		for _, address := range []string{"https://kubernetes.default", "http://demo.example", "https://u:" + canary + "@demo.example"} {
			e := findOne(t, secretWithKubeconfig(tokenConfig))
			assertRefused(t, e.WithServer(address).Validate(nil), unsafe, "")
			e.Server = address
			assertRefused(t, e.Validate(nil), unsafe, "")
		}
	})
}

func TestRefusedCredentials(t *testing.T) {
	cert := "client-certificate-data: " + b64(client.Cert)
	for name, tc := range map[string]refused{
		"exec beside a token":       {tokenUser + "\nexec: {command: sh, args: [" + canary + "]}", unsafe, "give it a token"},
		"an OIDC provider":          {"auth-provider: {name: oidc, config: {id-token: " + canary + "}}", unsafe, "auth-provider"},
		"the other kubelogin":       {"exec: {command: kubelogin, args: [get-token, --oidc-issuer-url=https://id.example]}", unsafe, "give it a token"},
		"a token file":              {"tokenFile: " + canary, unsafe, "tokenFile names a file"},
		"a certificate file":        {"client-certificate: a.crt", unsafe, "client-certificate names a file"},
		"a key file":                {cert + "\nclient-key: " + canary, unsafe, "client-key names a file"},
		"as":                        {tokenUser + "\nas: viewer", unsafe, "impersonates"},
		"as-groups":                 {tokenUser + "\nas-groups: [viewers]", unsafe, "impersonates"},
		"as-uid":                    {tokenUser + "\nas-uid: 7", unsafe, "impersonates"},
		"as-user-extra":             {tokenUser + "\nas-user-extra: {a: [b]}", unsafe, "impersonates"},
		"GKE's empty user":          {"{}", v1alpha1.ReasonNoCredentials, `user "admin" has no credentials; set spec.credentials.mode to GCP`},
		"a name and no password":    {"username: admin", v1alpha1.ReasonNoCredentials, "no credentials"},
		"a certificate with no key": {cert, invalid, "only one of"},
		"a mismatched key":          {cert + "\nclient-key-data: " + b64(ca.Key), invalid, "does not match"},
		"a redacted token":          {"token: REDACTED", invalid, "--raw"},
		"a token with a prefix":     {"token: Bearer " + canary, invalid, "holds a space"},
	} {
		t.Run(name, func(t *testing.T) {
			e := findOne(t, secretWithKubeconfig(config(tlsCluster, tc.text)))
			assertRefused(t, e.ValidateCredential(), tc.reason, tc.says)
			assert.Nil(t, e.Cloud)
			assert.NoError(t, e.ValidateEndpoint(nil))
		})
	}
}

func TestCloudLoginsNameTheirMode(t *testing.T) {
	for user, want := range map[string]kubeconfig.CloudLogin{
		"exec: {command: aws, args: [--region, eu-west-1, eks, get-token, --cluster-name=prod, --role-arn, r], env: [{name: AWS_PROFILE, value: p}]}": {
			Provider: "AWS", ClusterName: "prod", Region: "eu-west-1", RoleARN: "r", Profile: "p",
		},
		"exec: {command: /bin/aws-iam-authenticator, args: [token, -i, prod, -r, r], env: [{name: AWS_REGION, value: us-east-1}]}": {
			Provider: "AWS", ClusterName: "prod", Region: "us-east-1", RoleARN: "r",
		},
		`exec: {command: 'C:\sdk\gke-gcloud-auth-plugin.exe', provideClusterInfo: true}`: {Provider: "GCP"},
		"auth-provider: {name: gcp}": {Provider: "GCP"},
		"exec: {command: kubelogin, args: [get-token, --client-id, c, --tenant-id, t, --client-secret, " + canary + "]}": {Provider: "Azure", ClientID: "c", TenantID: "t"},
		"auth-provider: {name: azure, config: {client-id: c, tenant-id: t}}":                                             {Provider: "Azure", ClientID: "c", TenantID: "t"},
	} {
		t.Run(want.Provider, func(t *testing.T) {
			e := findOne(t, secretWithKubeconfig(config(tlsCluster, user)))
			assert.Equal(t, &want, e.Cloud)
			assertRefused(t, e.Validate(nil), unsafe, "set spec.credentials.mode to "+want.Provider)
		})
	}
}

func TestExpiry(t *testing.T) {
	for name, tc := range map[string]struct {
		credential kubeconfig.Credential
		want       time.Time
	}{
		"an opaque token has none":       {kubeconfig.Credential{Token: canary}, time.Time{}},
		"a JWT without exp has none":     {kubeconfig.Credential{Token: jwt("RS256", "{}", 256)}, time.Time{}},
		"an exp out of range is ignored": {kubeconfig.Credential{Token: jwt("RS256", `{"exp":1e30}`, 256)}, time.Time{}},
		"a certificate has NotAfter":     {kubeconfig.Credential{Cert: client.Cert}, ca.NotAfter},
		"an EKS token lasts 15 minutes":  {kubeconfig.Credential{Token: eksToken("20260102T030405Z")}, time.Date(2026, 1, 2, 3, 19, 5, 0, time.UTC)},
		"an earlier JWT wins":            {kubeconfig.Credential{Cert: client.Cert, Token: jwt("RS256", `{"exp":1000}`, 256)}, time.Unix(1000, 0).UTC()},
		"an earlier certificate wins":    {kubeconfig.Credential{Cert: client.Cert, Token: jwt("RS256", `{"exp":99999999999}`, 256)}, ca.NotAfter},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, tc.want, tc.credential.Expiry()) })
	}
}
