package argocd_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"kubeferry.dev/kubeferry/api/v1alpha1"
	"kubeferry.dev/kubeferry/internal/format/argocd"
	"kubeferry.dev/kubeferry/internal/model/cluster"
	"kubeferry.dev/kubeferry/internal/model/refusal"
	_ "kubeferry.dev/kubeferry/test/seeded"
)

var demoEndpoint = cluster.Endpoint{Server: "https://demo.example"}

func TestEncode(t *testing.T) {
	t.Run("every field has Argo CD's spelling", func(t *testing.T) {
		secret, err := argocd.Encode(cluster.Cluster{
			Name: "demo", Project: "team", Namespaces: []string{"a", "b"}, ClusterResources: true, Shard: new(int64(0)),
			Endpoint:   cluster.Endpoint{Server: "https://demo.example/", ProxyURL: "http://p", ServerName: "s", CA: []byte("ca")},
			Credential: cluster.Credential{Token: "t"},
		}, "argocd")
		require.NoError(t, err)
		assert.Equal(t, map[string][]byte{
			"name": []byte("demo"), "server": []byte("https://demo.example"), "project": []byte("team"),
			"namespaces": []byte("a,b"), "clusterResources": []byte("true"), "shard": []byte("0"),
			"config": []byte(`{"bearerToken":"t","tlsClientConfig":{"insecure":false,"serverName":"s","caData":"Y2E="},"proxyUrl":"http://p"}`),
		}, secret.Data)
	})
	t.Run("unset fields have no key", func(t *testing.T) {
		secret, err := argocd.Encode(cluster.Cluster{Name: "demo", Endpoint: demoEndpoint}, "argocd")
		require.NoError(t, err)
		assert.Len(t, secret.Data, 3)
	})
	for says, invalidate := range map[string]func(*cluster.Cluster){
		"no name":            func(c *cluster.Cluster) { c.Name = "" },
		"its server":         func(c *cluster.Cluster) { c.Server = "https://u:s3cret@demo.example" },
		"AppProject":         func(c *cluster.Cluster) { c.Project = "Team A" },
		"namespace":          func(c *cluster.Cluster) { c.Namespaces = []string{"a,b"} },
		"shard":              func(c *cluster.Cluster) { c.Shard = new(int64(-1)) },
		"token and a":        func(c *cluster.Cluster) { c.Credential.Password = "s3cret" },
		"client certificate": func(c *cluster.Cluster) { c.Credential.Key = []byte("s3cret") },
		"skips verification": func(c *cluster.Cluster) { c.Insecure, c.CA = true, []byte("ca") },
		"EKS cluster":        func(c *cluster.Cluster) { c.Credential.AWS = &cluster.AWSAuth{} },
		"lacks a command":    func(c *cluster.Cluster) { c.Credential.Exec = &cluster.ExecPlugin{} },
	} {
		t.Run("a refusal says "+says, func(t *testing.T) {
			c := cluster.Cluster{Name: "demo", Endpoint: demoEndpoint, Credential: cluster.Credential{Token: "s3cret"}}
			invalidate(&c)
			_, err := argocd.Encode(c, "argocd")
			require.ErrorContains(t, err, says)
			assert.Equal(t, v1alpha1.ReasonInvalidSpec, refusal.ReasonOf(err))
			assert.NotContains(t, err.Error(), "s3cret")
		})
	}
}

func TestDecode(t *testing.T) {
	t.Run("it undoes Encode", rapid.MakeCheck(func(t *rapid.T) {
		label := rapid.StringMatching(`[a-z]{1,8}`)
		want := cluster.Cluster{
			Name:             label.Draw(t, "name"),
			Labels:           map[string]string{argocd.LabelSecretType: argocd.SecretTypeCluster, "team": label.Draw(t, "team")},
			Endpoint:         cluster.Endpoint{Server: "https://" + label.Draw(t, "host"), DisableCompression: rapid.Bool().Draw(t, "disableCompression")},
			Project:          rapid.OneOf(label, rapid.Just("")).Draw(t, "project"),
			Namespaces:       rapid.OneOf(rapid.SliceOfN(label, 1, 3), rapid.Just[[]string](nil)).Draw(t, "namespaces"),
			ClusterResources: rapid.Bool().Draw(t, "clusterResources"),
			Shard:            rapid.Ptr(rapid.Int64Min(0), true).Draw(t, "shard"),
			Credential:       cluster.Credential{Token: rapid.String().Draw(t, "token")},
		}
		secret, err := argocd.Encode(want, "argocd")
		require.NoError(t, err)
		got, err := argocd.Decode(secret)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}))
	t.Run("a malformed config leaves the other fields and leaks nothing", func(t *testing.T) {
		got, err := argocd.Decode(&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "argocd", Name: "theirs"},
			Data: map[string][]byte{
				"name": []byte("demo"), "server": []byte("https://demo.example/"), "namespaces": []byte("a, b,"), "shard": []byte("x"),
				"config": []byte(`{"username": "u", "bearerToken": 31337}`),
			},
		})
		require.ErrorContains(t, err, `Secret argocd/theirs, key "config"`)
		assert.NotContains(t, err.Error(), "31337")
		assert.Equal(t, cluster.Cluster{Name: "demo", Endpoint: demoEndpoint, Namespaces: []string{"a", "b"}}, got)
	})
}

func TestIsCluster(t *testing.T) {
	for value, want := range map[string]bool{"cluster": true, "repository": false, "": false} {
		assert.Equal(t, want, argocd.IsCluster(&metav1.ObjectMeta{Labels: map[string]string{"argocd.argoproj.io/secret-type": value}}), value)
	}
}
