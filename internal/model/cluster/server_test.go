package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kubeferry.dev/kubeferry/internal/model/cluster"
)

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
		assert.Equal(t, want, cluster.CanonicalServer(server), server)
	}
}
