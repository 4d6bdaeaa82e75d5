package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChartVersion(t *testing.T) {
	for described, want := range map[string]string{
		"v1.2.3":                  "1.2.3",
		"v1.2.3-4-g0a1b2c3-dirty": "1.2.3-4-g0a1b2c3-dirty",
		"0123456":                 "0.0.0+0123456",
		"0a1b2c3-dirty":           "0.0.0+0a1b2c3-dirty",
		"nightly_7":               "0.0.0+nightly-7",
	} {
		assert.Equal(t, want, chartVersion(described))
	}
}

func TestCheck(t *testing.T) {
	for _, image := range []string{"kubeferry:dev", "localhost:5000/team/kubeferry:v1.2.3", "kubeferry@sha256:" + strings.Repeat("0", 64)} {
		require.NoError(t, release{version: "v1.2.3", image: image, platforms: []string{"linux/arm64"}}.check())
	}

	err := release{version: "release/1", image: "kubeferry:", platforms: []string{"linux/amd64,linux/arm64"}}.check()
	for _, variable := range []string{"VERSION", "IMAGE", "PLATFORMS"} {
		assert.ErrorContains(t, err, variable)
	}
}
