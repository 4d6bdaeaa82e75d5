package kubeconfig_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
)

func TestProducers(t *testing.T) {
	token := kubeconfig.Credential{Token: canary}
	pair := kubeconfig.Credential{Cert: client.Cert, Key: client.Key}
	withCert := config(tlsCluster, certUser)
	at := func(address string) string { return strings.Replace(withCert, server, address, 1) }
	capi := func(name string, values data) *corev1.Secret {
		return labelled(secret(name, clusterAPI, values), kubeconfig.LabelClusterName, strings.TrimSuffix(name, "-kubeconfig"))
	}
	caPEM, eks := string(ca.Cert), eksToken("20260102T030405Z")

	for name, tc := range map[string]struct {
		secret      *corev1.Secret
		key, server string
		credential  kubeconfig.Credential
	}{
		"Crossplane's kubeconfig wins over its split keys": {
			secret("demo", crossplane, data{"kubeconfig": tokenConfig, "endpoint": "other.example", "clusterCA": caPEM, "token": "other"}), "kubeconfig", server, token,
		},
		"split keys get a scheme and their port": {
			secret("demo", crossplane, data{"endpoint": "demo.example\n", "port": "6443", "clusterCA": caPEM, "token": canary + "\n"}), "endpoint", server, token,
		},
		"split keys may be base64 again": {
			secret("demo", "", data{"endpoint": server, "port": "443", "clusterCA": b64(caPEM), "clientCert": b64(client.Cert), "clientKey": b64(client.Key)}), "endpoint", server, pair,
		},
		"split keys are used if the kubeconfig is blank": {
			secret("demo", crossplane, data{"kubeconfig": "", "endpoint": "2001:db8::1", "port": "6443", "clusterCA": caPEM, "username": "admin", "password": canary}),
			"endpoint", "https://[2001:db8::1]:6443",
			kubeconfig.Credential{Username: "admin", Password: canary},
		},
		"Civo writes an Opaque Secret": {secret("kubeconfig-demo", "Opaque", data{"kubeconfig": withCert}), "kubeconfig", server, pair},
		"EKS has a presigned token": {
			secret("demo", crossplane, data{"kubeconfig": config(tlsCluster, "token: "+eks), "endpoint": server, "clusterCA": caPEM}), "kubeconfig", server, kubeconfig.Credential{Token: eks},
		},
		"AKS has look-alike keys": {
			secret("demo", crossplane, data{"kubeconfig": tokenConfig, "attribute.kube_config_raw": withCert, "kubeconfig.clientkey": b64(client.Key)}), "kubeconfig", server, token,
		},
		"Linode encodes its attribute again": {secret("demo", crossplane, data{"attribute.kubeconfig": b64(tokenConfig)}), "attribute.kubeconfig", server, token},
		"Cluster API uses value":             {capi("demo-kubeconfig", data{"value": withCert}), "value", server, pair},
		"Cluster API on EKS prefers value to relative": {
			capi("demo-kubeconfig", data{"value": tokenConfig, "relative": config(tlsCluster, "tokenFile: ./token-file"), "token-file": canary}), "value", server, token,
		},
		"a Cluster API cluster may be named like a component": {capi("job-scheduler-kubeconfig", data{"value": tokenConfig}), "value", server, token},
		"Rancher's path is kept": {
			secret("demo-kubeconfig", "Opaque", data{"value": config("server: https://rancher.example/k8s/clusters/c-1/\ncertificate-authority-data: "+b64(caPEM), tokenUser), "token": canary}),
			"value", "https://rancher.example/k8s/clusters/c-1", token,
		},
		"vcluster's localhost becomes its Service": {
			secret("vc-demo", "Opaque", data{"config": at("https://localhost:8443"), "certificate-authority": caPEM, "token": ""}), "config", "https://demo.ns", pair,
		},
		"vcluster's chosen address stays":  {secret("vc-demo", "Opaque", data{"config": withCert}), "config", server, pair},
		"another Secret's localhost stays": {secretWithKubeconfig(at("https://localhost:8443")), "kubeconfig", "https://localhost:8443", pair},
		"Kamaji's admin.conf wins": {
			secret("demo-admin-kubeconfig", "Opaque", data{"admin.conf": withCert, "admin.svc": at("https://demo.ns.svc"), "super-admin.conf": tokenConfig, "super-admin.svc": tokenConfig}), "admin.conf", server, pair,
		},
		"any key of any type counts": {secret("x", "example.com/custom", data{"b": withCert, "a": tokenConfig, "kubeconfig": "see a"}), "a", server, token},
	} {
		t.Run(name, func(t *testing.T) {
			assert.True(t, kubeconfig.Detect(tc.secret))
			e := findOne(t, tc.secret)
			require.NoError(t, e.Validate(nil))
			assert.Equal(t, tc.key, e.Key)
			assert.Equal(t, tc.server, e.Server)
			assert.Equal(t, ca.Cert, e.CA)
			assert.Equal(t, tc.credential, e.Credential)
		})
	}
}

func TestUnrelatedSecretsAreIgnored(t *testing.T) {
	for name, s := range map[string]*corev1.Secret{
		"a Crossplane database":        secret("db", crossplane, data{"endpoint": "db.example", "port": "5432", "username": "app", "password": canary}),
		"a database without a host":    secret("db", crossplane, data{"endpoint": "", "password": canary}),
		"a Crossplane bucket":          secret("bucket", crossplane, nil),
		"an empty Opaque Secret":       secret("demo", "Opaque", nil),
		"a Helm release":               secret("sh.helm.release.v1.kubeconfig-demo.v1", "helm.sh/release.v1", data{"release": b64("\x1f\x8b\x08" + strings.Repeat("x", 20000))}),
		"a TLS Secret":                 secret("web", corev1.SecretTypeTLS, data{"tls.crt": string(client.Cert), "tls.key": b64(client.Key)}),
		"a service account token":      secret("sa", corev1.SecretTypeServiceAccountToken, data{"token": jwt("RS256", "{}", 256), "ca.crt": string(ca.Cert)}),
		"Cluster API's CA":             secret("kubeconfig-demo-ca", clusterAPI, data{"tls.crt": string(ca.Cert), "tls.key": string(ca.Key)}),
		"Cluster API's etcd":           secret("demo-etcd", clusterAPI, data{"tls.crt": string(ca.Cert)}),
		"cloud-init with a kubeconfig": secret("demo-node", clusterAPI, data{"value": "#cloud-config\nwrite_files:\n- content: |\n" + indent(tokenConfig, "    ")}),
		"a talosconfig":                secret("demo-talosconfig", clusterAPI, data{"talosconfig": "context: demo\ncontexts:\n  demo:\n    ca: abc\n"}),
		"vcluster's Helm values":       secret("vc-config-demo", "Opaque", data{"config.yaml": "sync: {}\nclusters: []\n"}),
		"JSON with nested clusters":    secret("envoy", "Opaque", data{"config": `{"static": {"clusters": [], "contexts": [], "kind": "Config"}}`}),
		"another group's Config":       secret("x", "Opaque", data{"config": "apiVersion: example.com/v1\nkind: Config\nclusters: []\n"}),
		"vcluster's certificates":      secret("dev-certs", "Opaque", data{"admin.conf": tokenConfig, "scheduler.conf": tokenConfig, "ca.key": canary}),
		"Kamaji's scheduler":           secret("demo-scheduler-kubeconfig", "Opaque", data{"scheduler.conf": tokenConfig}),
		"Kamaji's controller manager":  secret("demo-controller-manager-kubeconfig", "Opaque", data{"controller-manager.conf": tokenConfig}),
		"an Argo CD cluster":           labelled(secret("cluster-kubeconfig", "Opaque", data{"config": "{}"}), kubeconfig.LabelArgoCDSecretType, "cluster"),
	} {
		t.Run(name, func(t *testing.T) {
			assert.False(t, kubeconfig.Detect(s))
			assert.Zero(t, testing.AllocsPerRun(10, func() { kubeconfig.Detect(s) }))
			_, err := kubeconfig.Find(s, kubeconfig.Query{})
			require.ErrorIs(t, err, kubeconfig.ErrNotKubeconfig)
			assert.Contains(t, err.Error(), "Secret ns/"+s.Name)
			assert.NotContains(t, err.Error(), canary)
		})
	}
}

func TestUnfilledSecretsArePending(t *testing.T) {
	for name, s := range map[string]*corev1.Secret{
		"a connection Secret with no keys":          secret("demo-kubeconfig", crossplane, nil),
		"empty values and a bare scheme":            secret("demo", crossplane, data{"endpoint": "https://", "password": ""}),
		"a CA before its endpoint":                  secret("demo", crossplane, data{"clusterCA": string(ca.Cert)}),
		"an endpoint before its CA":                 secret("demo", crossplane, data{"endpoint": server, "clusterCA": ""}),
		"EKS before its kubeconfig":                 secret("demo", crossplane, data{"endpoint": server, "clusterCA": string(ca.Cert), "kubeconfig": ""}),
		"a kubeconfig with a bare scheme":           secret("demo", crossplane, data{"kubeconfig": config("server: https://", "{}")}),
		"a blank kubeconfig key":                    secretWithKubeconfig("\n"),
		"kubectl's empty kubeconfig":                secretWithKubeconfig("apiVersion: v1\nclusters: null\ncontexts: null\ncurrent-context: \"\"\nkind: Config\nusers: null\n"),
		"a producer's name with no keys":            secret("demo-kubeconfig", "Opaque", nil),
		"a blank admin.conf and a super-admin.conf": secret("demo-admin-kubeconfig", "Opaque", data{"admin.conf": "", "super-admin.conf": tokenConfig}),
	} {
		t.Run(name, func(t *testing.T) {
			assert.True(t, kubeconfig.Detect(s))
			_, err := kubeconfig.Find(s, kubeconfig.Query{})
			assertRefused(t, err, v1alpha1.ReasonPending, "wait")
		})
	}
}

func BenchmarkDetect(b *testing.B) {
	s := secret("values", "Opaque", data{"values.yaml": strings.Repeat("some:\n  setting: value\n", 900)})
	b.ReportAllocs()
	for b.Loop() {
		kubeconfig.Detect(s)
	}
}
