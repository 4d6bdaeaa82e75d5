package kubeconfig_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
)

func TestClusterName(t *testing.T) {
	for name, want := range map[string]string{
		"kubeconfig-demo-cluster":       "demo-cluster",
		"demo-cluster-kubeconfig":       "demo-cluster",
		"demo-cluster-admin-kubeconfig": "demo-cluster",
		"demo-cluster-user-kubeconfig":  "demo-cluster",
		"vc-demo-cluster":               "demo-cluster",
		"vc-demo-kubeconfig":            "vc-demo",
		"admin-kubeconfig":              "admin",
		"kubeconfig":                    "kubeconfig",
	} {
		assert.Equal(t, want, kubeconfig.ClusterName(secret(name, "", nil)), name)
	}
	assert.Equal(t, "a-admin", kubeconfig.ClusterName(labelled(secret("a-admin-kubeconfig", "", nil), kubeconfig.LabelClusterName, "a-admin")))
}

func TestDNSSafe(t *testing.T) {
	for name, want := range map[string]string{
		"a--b":                                "a--b",
		"arn:aws:eks:eu-west-1:1:cluster/Big": "arn-aws-eks-eu-west-1-1-cluster-big",
		"_admin@prod.example_":                "admin-prod-example",
		"Z\u00fcrich":                         "zurich",
		"Zu\u0308rich":                        "zurich",
		"集群":                                  "",
	} {
		assert.Equal(t, want, kubeconfig.DNSSafe(name), name)
	}
	t.Run("shortened names stay distinct", func(t *testing.T) {
		long := strings.Repeat("a", 70)
		assert.NotEqual(t, kubeconfig.DNSSafe(long+"1"), kubeconfig.DNSSafe(long+"2"))
	})
	t.Run("any name gives a valid label that does not change again", rapid.MakeCheck(func(t *rapid.T) {
		label := kubeconfig.DNSSafe(rapid.OneOf(rapid.String(), rapid.StringMatching(`[-aB._é]{50,200}`)).Draw(t, "name"))
		require.Equal(t, label, kubeconfig.DNSSafe(label))
		if label != "" {
			require.Empty(t, validation.IsDNS1123Label(label))
		}
	}))
}
