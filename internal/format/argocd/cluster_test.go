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
	"kubeferry.dev/kubeferry/internal/model/refusal"
	_ "kubeferry.dev/kubeferry/test/seeded"
)

func TestEncode(t *testing.T) {
	t.Run("every field has Argo CD's spelling", func(t *testing.T) {
		data, err := argocd.Encode(argocd.Cluster{
			Name: "demo", Server: "https://demo.example/", Project: "team", Namespaces: []string{"a", "b"}, ClusterResources: true, Shard: new(int64(0)),
			Config: argocd.Config{BearerToken: "t", ProxyURL: "http://p", TLSClientConfig: argocd.TLSClientConfig{ServerName: "s", CAData: []byte("ca")}},
		})
		require.NoError(t, err)
		assert.Equal(t, map[string][]byte{
			"name": []byte("demo"), "server": []byte("https://demo.example"), "project": []byte("team"),
			"namespaces": []byte("a,b"), "clusterResources": []byte("true"), "shard": []byte("0"),
			"config": []byte(`{"bearerToken":"t","tlsClientConfig":{"insecure":false,"serverName":"s","caData":"Y2E="},"proxyUrl":"http://p"}`),
		}, data)
	})
	t.Run("unset fields have no key", func(t *testing.T) {
		data, err := argocd.Encode(argocd.Cluster{Name: "demo", Server: "https://demo.example"})
		require.NoError(t, err)
		assert.Len(t, data, 3)
	})
	for says, spoil := range map[string]func(*argocd.Cluster){
		"no name":            func(c *argocd.Cluster) { c.Name = "" },
		"its server":         func(c *argocd.Cluster) { c.Server = "https://u:s3cret@demo.example" },
		"AppProject":         func(c *argocd.Cluster) { c.Project = "Team A" },
		"namespace":          func(c *argocd.Cluster) { c.Namespaces = []string{"a,b"} },
		"shard":              func(c *argocd.Cluster) { c.Shard = new(int64(-1)) },
		"token and a":        func(c *argocd.Cluster) { c.Config.Password = "s3cret" },
		"client certificate": func(c *argocd.Cluster) { c.Config.TLSClientConfig.KeyData = []byte("s3cret") },
		"skips verification": func(c *argocd.Cluster) {
			c.Config.TLSClientConfig = argocd.TLSClientConfig{Insecure: true, CAData: []byte("ca")}
		},
		"EKS cluster":     func(c *argocd.Cluster) { c.Config.AWSAuthConfig = &argocd.AWSAuthConfig{} },
		"lacks a command": func(c *argocd.Cluster) { c.Config.ExecProviderConfig = &argocd.ExecProviderConfig{} },
	} {
		t.Run("a refusal says "+says, func(t *testing.T) {
			c := argocd.Cluster{Name: "demo", Server: "https://demo.example", Config: argocd.Config{BearerToken: "s3cret"}}
			spoil(&c)
			_, err := argocd.Encode(c)
			require.ErrorContains(t, err, says)
			assert.Equal(t, v1alpha1.ReasonInvalidSpec, refusal.ReasonOf(err))
			assert.NotContains(t, err.Error(), "s3cret")
		})
	}
}

func TestDecode(t *testing.T) {
	t.Run("it undoes Encode", rapid.MakeCheck(func(t *rapid.T) {
		label := rapid.StringMatching(`[a-z]{1,8}`)
		want := argocd.Cluster{
			Name:             label.Draw(t, "name"),
			Server:           "https://" + label.Draw(t, "host"),
			Project:          rapid.OneOf(label, rapid.Just("")).Draw(t, "project"),
			Namespaces:       rapid.OneOf(rapid.SliceOfN(label, 1, 3), rapid.Just[[]string](nil)).Draw(t, "namespaces"),
			ClusterResources: rapid.Bool().Draw(t, "clusterResources"),
			Shard:            rapid.Ptr(rapid.Int64Min(0), true).Draw(t, "shard"),
			Config:           argocd.Config{BearerToken: rapid.String().Draw(t, "token")},
		}
		data, err := argocd.Encode(want)
		require.NoError(t, err)
		got, err := argocd.Decode(&corev1.Secret{Data: data})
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
		assert.Equal(t, argocd.Cluster{Name: "demo", Server: "https://demo.example", Namespaces: []string{"a", "b"}}, got)
	})
}

func TestIsCluster(t *testing.T) {
	for value, want := range map[string]bool{"cluster": true, "repository": false, "": false} {
		assert.Equal(t, want, argocd.IsCluster(&metav1.ObjectMeta{Labels: map[string]string{"argocd.argoproj.io/secret-type": value}}), value)
	}
}

func TestCanonicalServer(t *testing.T) {
	for server, want := range map[string]string{
		"HTTPS://Demo.Example.:443/?x=1":     "https://demo.example",
		"demo.example:6443":                  "https://demo.example:6443",
		"http://u:p@demo.example:80":         "http://demo.example",
		"https://demo.example:80":            "https://demo.example:80",
		"https://[2001:DB8:0::1]:443":        "https://[2001:db8::1]",
		"https://r.example//k8s/clusters/C/": "https://r.example/k8s/clusters/C",
		"":                                   "",
	} {
		assert.Equal(t, want, argocd.CanonicalServer(server), server)
	}
}
