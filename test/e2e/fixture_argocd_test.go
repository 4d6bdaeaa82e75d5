package e2e

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"kubeferry.dev/kubeferry/test/testbed/argocd"
)

var sharedArgoCDDecoder = share(argocd.BuildDecoder, nil)

// decodedCluster is a cluster Secret as Argo CD understands it. See test/argocd/decoder.
type decodedCluster struct {
	Cluster struct {
		Name, Server, Project string
		Namespaces            []string
		ClusterResources      bool
		Shard                 *int64
		Config                json.RawMessage
	}
	Exec []string
	User string
}

// decodeWithArgoCD has Argo CD's own code decode a cluster Secret. With the flag -dial it also connects.
func decodeWithArgoCD(t *testing.T, secret *corev1.Secret, flags ...string) decodedCluster {
	t.Helper()
	manifest, err := json.Marshal(secret)
	require.NoError(t, err)

	var v decodedCluster
	require.NoError(t, json.Unmarshal(pipe(t, manifest, sharedArgoCDDecoder.get(t), flags...), &v))
	return v
}

// pipe runs a program that must succeed, in an empty environment, and returns its standard output.
func pipe(t *testing.T, input []byte, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{}, bytes.NewReader(input), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s: %s", cmd, &stderr)
	return out
}
